//! Reads a proxy's requests within its Gateway's [quota](super::quota).
//!
//! tonic's own reader would buffer a large message on every stream at once, and keep each buffer until its stream ends.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use prost::{DecodeError, Message, encoding};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{Body as _, Bytes};

use super::quota::{Quota, REQUEST_BYTES};

/// A flag for compression, and the length.
const HEADER_BYTES: usize = 5;
/// Acknowledgements are smaller, and so never wait for a large request of another proxy.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Each name with its version, and the few other fields. An empty name takes two bytes to send, and far more to hold.
const FIELD_LIMIT: usize = 1_000_100;

/// What the server needs of a `DeltaDiscoveryRequest`. The rest is never decoded, since it can grow a hundredfold.
#[derive(Message)]
pub(super) struct Request {
    #[prost(string, tag = "2")]
    pub type_url: String,
    #[prost(string, repeated, tag = "3")]
    pub subscribe: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub unsubscribe: Vec<String>,
    /// Only in the first request for a type.
    #[prost(map = "string, string", tag = "5")]
    pub held_versions: HashMap<String, String>,
    /// Of the response that this answers.
    #[prost(string, tag = "6")]
    pub nonce: String,
    #[prost(message, optional, tag = "7")]
    pub error: Option<ErrorDetail>,
}

#[derive(Message)]
pub(super) struct ErrorDetail {
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Message)]
struct Introduction {
    #[prost(message, optional, tag = "1")]
    node: Option<Node>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub cluster: String,
}

/// A request as it came. It counts against the quota until it is decoded.
pub(super) struct Encoded {
    bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Encoded {
    pub fn node(&self) -> Result<Node, Status> {
        Ok(Introduction::decode(self.bytes.as_slice()).map_err(malformed)?.node.unwrap_or_default())
    }

    pub fn decode(self) -> Result<Request, Status> {
        if count_fields(&self.bytes).map_err(malformed)? > FIELD_LIMIT {
            return Err(Status::resource_exhausted("a request lists more than 1,000,000 names and versions"));
        }
        Request::decode(self.bytes.as_slice()).map_err(malformed)
    }
}

fn count_fields(mut bytes: &[u8]) -> Result<usize, DecodeError> {
    let mut count = 0;
    while !bytes.is_empty() {
        let (tag, wire_type) = encoding::decode_key(&mut bytes)?;
        encoding::skip_field(wire_type, tag, &mut bytes, encoding::DecodeContext::default())?;
        count += 1;
    }
    Ok(count)
}

fn malformed(error: DecodeError) -> Status {
    Status::invalid_argument(format!("a request is malformed: {error}"))
}

pub(super) type Requests = BoxStream<'static, Result<Encoded, Status>>;

pub(super) fn read(body: Body, quota: Arc<Quota>) -> Requests {
    let reader = Reader { body, unread: Bytes::new(), quota };
    let next = |mut reader: Reader| async move {
        let message = reader.message().await?;
        Ok(message.map(|message| (message, reader)))
    };
    futures::stream::try_unfold(reader, next).boxed()
}

struct Reader {
    body: Body,
    unread: Bytes,
    quota: Arc<Quota>,
}

impl Reader {
    /// `None` once the proxy has ended the stream.
    async fn message(&mut self) -> Result<Option<Encoded>, Status> {
        let Some(header) = self.take(HEADER_BYTES).await? else { return Ok(None) };
        let [0, a, b, c, d] = header[..] else { return Err(Status::unimplemented("requests must not be compressed")) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if length > REQUEST_BYTES {
            return Err(Status::out_of_range(format!("a request has {length} bytes, and the limit is 64 MiB")));
        }
        let room = if length > SMALL_REQUEST_BYTES { self.quota.room_to_read(length).await } else { None };
        let bytes = tokio::time::timeout(READ_TIMEOUT, self.take(length)).await;
        let bytes = bytes.map_err(|_| Status::deadline_exceeded("a request took too long to arrive"))??;
        Ok(bytes.map(|bytes| Encoded { bytes, _room: room }))
    }

    async fn take(&mut self, length: usize) -> Result<Option<Vec<u8>>, Status> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            if self.unread.is_empty() {
                let Some(frame) = poll_fn(|context| Pin::new(&mut self.body).poll_frame(context)).await else {
                    return Ok(None);
                };
                self.unread = frame?.into_data().unwrap_or_default();
            }
            let part = self.unread.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.unread.split_to(part));
        }
        Ok(Some(bytes))
    }
}
