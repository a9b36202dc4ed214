//! What the chart and the bundle say about Portico.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const SUMMARY: &str = "Envoy proxies, load balancers and DNS names for Gateway API";
pub const KEYWORDS: [&str; 5] = ["gateway-api", "envoy", "ingress", "dns", "load-balancer"];
pub const OLDEST_KUBERNETES: &str = "1.27.0";
