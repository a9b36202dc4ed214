//! One signed request over TCP, and its verified replies.

use std::{
    io,
    time::{Duration, SystemTime},
};

use hickory_proto::{
    op::Message,
    rr::{TSigVerifier, TSigner, rdata::tsig::TsigError},
};
use tokio::net::TcpStream;

use crate::{
    ErrorKind, ProviderError,
    wire::{read_frame, write_frame},
};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Exchange<'a> {
    server: &'a str,
    signer: &'a TSigner,
    stream: TcpStream,
    verifier: TSigVerifier,
}

impl<'a> Exchange<'a> {
    pub async fn start(server: &'a str, signer: &'a TSigner, mut request: Message) -> Result<Self, ProviderError> {
        let unsendable = |cause: String| ProviderError::new(ErrorKind::Permanent, format!("cannot encode: {cause}"));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let verifier = request.finalize(signer, now).map_err(|error| unsendable(error.to_string()))?;
        let verifier = verifier.ok_or_else(|| unsendable("the request was not signed".into()))?;
        let bytes = request.to_vec().map_err(|error| unsendable(error.to_string()))?;
        let mut stream = in_time(server, TcpStream::connect(server)).await?;
        in_time(server, write_frame(&mut stream, &bytes)).await?;
        Ok(Self { server, signer, stream, verifier })
    }

    pub async fn reply(&mut self) -> Result<Message, ProviderError> {
        let (server, key) = (self.server, self.signer.signer_name());
        let bytes = in_time(server, read_frame(&mut self.stream)).await?;
        let untrusted =
            |cause: String| ProviderError::new(ErrorKind::Retryable, format!("the reply of {server} {cause}"));
        let reply = Message::from_vec(&bytes).map_err(|error| untrusted(format!("is malformed: {error}")))?;
        // A server cannot sign its complaint about the key, so that alone is believed unsigned.
        let cause = match reply.signature().and_then(|signature| signature.data.error) {
            None if self.verifier.verify(&bytes).is_ok() => return Ok(reply),
            None => {
                let code = reply.metadata.response_code;
                return Err(untrusted(format!("({code}) has no valid signature by the TSIG key {key}")));
            }
            Some(TsigError::BadKey) => "it knows no key of that name and algorithm (BADKEY)".to_owned(),
            Some(TsigError::BadSig) => "the secret is wrong (BADSIG)".to_owned(),
            Some(TsigError::BadTime) => "the clocks differ by more than five minutes (BADTIME)".to_owned(),
            Some(other) => format!("TSIG error {}", u16::from(other)),
        };
        Err(ProviderError::new(ErrorKind::Credentials, format!("{server} rejected the TSIG key {key}: {cause}")))
    }
}

async fn in_time<T>(server: &str, operation: impl Future<Output = io::Result<T>>) -> Result<T, ProviderError> {
    let result = tokio::time::timeout(TIMEOUT, operation).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    result.map_err(|error| ProviderError::new(ErrorKind::Retryable, format!("cannot talk to {server}: {error}")))
}
