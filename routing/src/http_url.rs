//! The parts of an HTTP URL as they were written, since Envoy gets them unchanged.

pub struct HttpUrl<'a> {
    pub is_https: bool,
    pub host: &'a str,
    /// Set wherever the text has a port, even the scheme's own.
    pub port: Option<u16>,
    /// All that follows the host and port, the query included.
    pub path: &'a str,
}

impl<'a> HttpUrl<'a> {
    /// The caller decides which hosts and paths it takes.
    pub fn parse(text: &'a str) -> Option<Self> {
        // The parser leaves the host and port alone only under a scheme that it does not know: under `https` it reads
        // `10.1` as an address, and drops port 443.
        let url = url::Url::parse(&format!("verbatim+{text}")).ok()?;
        let scheme = match url.scheme() {
            "verbatim+http" => "http://",
            "verbatim+https" => "https://",
            _ => return None,
        };
        // The parser also repairs what it can, so the parts are checked against the text.
        let (host, rest) = text.strip_prefix(scheme)?.split_at_checked(url.host_str()?.len())?;
        let path = match url.port() {
            Some(_) => rest.strip_prefix(':')?.trim_start_matches(|character: char| character.is_ascii_digit()),
            None => rest,
        };
        (url.host_str() == Some(host)).then_some(Self { is_https: scheme == "https://", host, port: url.port(), path })
    }
}
