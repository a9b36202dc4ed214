//! Where the roles listen, and where they find what the operator gives them.

pub const XDS_PORT: u16 = 18000;
/// Where Pods mount their certificate.
pub const TLS_DIR: &str = "/etc/portico/xds";
/// The drain sidecar answers here once its proxy has drained.
pub const DRAINED_PATH: &str = "/drained";

/// The built-in DNS server.
pub mod name_server {
    pub const SERVICE_ACCOUNT: &str = "portico-dns";
    pub const SERVER_PORT: u16 = 5353;
    /// The key of the zone in its ConfigMap.
    pub const DOCUMENT_KEY: &str = "zone";
}

/// The service behind global rate limits.
pub mod rate_limit {
    /// The name of its Deployment, Service, Secret and ServiceAccount.
    pub const NAME: &str = "portico-ratelimit";
    pub const PORT: u16 = 18001;

    pub fn host(namespace: &str) -> String {
        format!("{NAME}.{namespace}.svc")
    }
}
