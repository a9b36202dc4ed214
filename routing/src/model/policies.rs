//! What policies ask for, feature by feature.

use std::sync::Arc;

pub use portico_crds::policy::{
    BalancingAlgorithm, CompressionAlgorithm, CredentialPlace, EscapedSlashes, PathParameters, ProbeProtocol,
    ProcessedPart, ProxyProtocol, RateLimitUnit, TlsVersion, UnderscoreHeaders,
};

use super::*;
use crate::key::Kind;

macro_rules! features {
    ($($kind:ident { $($field:ident: $type:ty = $name:literal,)* })*) => {
        /// The features in force in one place. Each comes whole from one policy.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Policies { $($(pub $field: Option<Arc<$type>>,)*)* }

        impl Policies {
            /// Each feature's path in the spec of its kind.
            pub(crate) const FEATURES: &[(Kind, &str)] = &[$($((Kind::$kind, $name),)*)*];

            pub(crate) fn has(&self, feature: (Kind, &str)) -> bool {
                match feature {
                    $($((Kind::$kind, $name) => self.$field.is_some(),)*)*
                    _ => false,
                }
            }

            pub(crate) fn copy(&mut self, feature: (Kind, &str), source: &Self) {
                match feature {
                    $($((Kind::$kind, $name) => self.$field.clone_from(&source.$field),)*)*
                    _ => {}
                }
            }
        }
    };
}

features! {
    SecurityPolicy {
        ip_filter: IpFilter = "ipFilter",
        basic_auth: BasicAuth = "basicAuth",
        api_key: ApiKey = "apiKey",
        oidc: Oidc = "oidc",
        jwt: Jwt = "jwt",
        external_auth: AuthServer = "externalAuth",
    }
    Gateway {
        listener_auth: ExternalAuth = "filters",
    }
    TrafficPolicy {
        local_rate_limit: Vec<RateLimit> = "rateLimit.local",
        global_rate_limit: GlobalRateLimit = "rateLimit.global",
        retry: RetrySettings = "retry",
        timeouts: RequestTimeouts = "timeouts",
        backend: BackendSettings = "backend",
        sticky_cookie: StickyCookie = "stickyCookie",
        max_request_body_bytes: u64 = "maxRequestBodyBytes",
        compression: Compression = "compression",
        direct_response: Page = "directResponse",
        error_pages: Vec<ErrorPage> = "errorPages",
        fault: Fault = "fault",
        case_insensitive_paths: bool = "caseInsensitivePaths",
        external_processing: ExternalProcessing = "externalProcessing",
        lua: String = "lua",
        wasm: Wasm = "wasm",
    }
    ClientPolicy {
        proxy_protocol: ProxyProtocol = "proxyProtocol",
        forwarded_for: ForwardedFor = "forwardedFor",
        tls: TlsSettings = "tls",
        hsts: String = "hsts",
        http2: Http2Settings = "http2",
        http3: bool = "http3",
        max_connections: u32 = "maxConnections",
        client_timeouts: ClientTimeouts = "timeouts",
        paths: PathHandling = "paths",
        headers: HeaderHandling = "headers",
    }
}

impl Policies {
    pub fn authenticates(&self) -> bool {
        self.basic_auth.is_some()
            || self.api_key.is_some()
            || self.oidc.is_some()
            || self.jwt.is_some()
            || self.external_auth.is_some()
    }

    pub fn serves_http3(&self) -> bool {
        self.http3.as_deref() == Some(&true)
    }

    pub fn ignores_path_case(&self) -> bool {
        self.case_insensitive_paths.as_deref() == Some(&true)
    }

    pub(crate) fn shared(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }
}
