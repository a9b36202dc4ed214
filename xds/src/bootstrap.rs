//! Envoy's bootstrap configuration, as JSON.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::overload;
pub use crate::overload::DEFAULT_MEMORY_BYTES;

/// By default, serves [`READINESS_PATH`] and [`METRICS_PATH`] in a proxy Pod.
pub const STATUS_PORT: u16 = 19001;
pub const READINESS_PATH: &str = "/ready";
pub const METRICS_PATH: &str = "/stats/prometheus";
/// The prefix of the status listener's statistics, which say nothing about users' traffic.
pub const STATUS_STAT_PREFIX: &str = "portico_status";

const XDS_CLUSTER: &str = "portico_xds";
const ADMIN_CLUSTER: &str = "portico_admin";
pub(crate) const CERTIFICATE_SECRET: &str = "xds-certificate";
pub(crate) const TRUST_SECRET: &str = "xds-trust";
/// Regular expressions are checked before they are sent; Envoy's own limit of 100 would refuse ordinary ones.
const MAX_REGEX_PROGRAM_SIZE: u32 = 1_000_000;

/// A proxy in a Pod. Its `node.id` comes from Envoy's `--service-node`.
pub struct Pod<'a> {
    /// The Gateway, as `<namespace>/<name>`.
    pub gateway: &'a str,
    /// The control plane's DNS name, which its certificate must hold.
    pub xds_host: &'a str,
    pub xds_port: u16,
    /// Holds `tls.crt`, `tls.key`, `ca.crt` and the [`sds_files`].
    pub tls_dir: &'a str,
    pub admin_socket: &'a str,
    /// The address of the status listener.
    pub status_address: &'a str,
    pub status_port: u16,
    /// Bounds on its memory in bytes, of which the least counts. They are text, so that the kubelet can fill one in.
    pub memory_bounds: &'a [String],
}

#[derive(Serialize)]
struct Cluster {
    name: &'static str,
    r#type: &'static str,
    connect_timeout: &'static str,
    load_assignment: Value,
    #[serde(flatten)]
    dns: Option<DnsSettings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transport_socket: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    typed_extension_protocol_options: Option<Value>,
}

#[derive(Serialize)]
struct DnsSettings {
    dns_lookup_family: &'static str,
    dns_refresh_rate: &'static str,
    dns_failure_refresh_rate: Value,
}

pub fn for_pod(pod: &Pod<'_>) -> Value {
    let from_file = |name: &str| {
        let file = json!({"path": format!("{}/{name}.json", pod.tls_dir)});
        json!({"name": name, "sds_config": {"path_config_source": file, "resource_api_version": "V3"}})
    };
    let address = json!({"socket_address": {"address": pod.xds_host, "port_value": pod.xds_port}});
    let dns = DnsSettings {
        dns_lookup_family: "V4_PREFERRED",
        dns_refresh_rate: "30s",
        dns_failure_refresh_rate: json!({"base_interval": "0.25s", "max_interval": "3s"}),
    };
    let tls = json!({
        "name": "envoy.transport_sockets.tls",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext",
            "sni": pod.xds_host,
            "max_session_keys": 0,
            "common_tls_context": {
                "alpn_protocols": ["h2"],
                "tls_params": {"tls_minimum_protocol_version": "TLSv1_3", "tls_maximum_protocol_version": "TLSv1_3"},
                "tls_certificate_sds_secret_configs": [from_file(CERTIFICATE_SECRET)],
                "combined_validation_context": {
                    "default_validation_context": {
                        "match_typed_subject_alt_names": [{"san_type": "DNS", "matcher": {"exact": pod.xds_host}}],
                    },
                    "validation_context_sds_secret_config": from_file(TRUST_SECRET),
                },
            },
        },
    });
    let xds = Cluster { dns: Some(dns), transport_socket: Some(tls), ..xds_cluster("STRICT_DNS", address) };
    let admin = cluster(ADMIN_CLUSTER, "STATIC", json!({"pipe": {"path": pod.admin_socket}}));

    // The socket's volume is private to the Pod, whose containers may run as different users.
    let shared_socket = json!({"path": pod.admin_socket, "mode": 0o666});
    let resources =
        json!({"clusters": [xds, admin], "listeners": [status_listener(pod.status_address, pod.status_port)]});
    common(json!({"cluster": pod.gateway}), shared_socket, pod.memory_bounds, resources)
}

/// Files for [`Pod::tls_dir`], by name. Envoy re-reads certificates only when it learns of them through SDS.
pub fn sds_files(tls_dir: &str) -> [(String, String); 2] {
    let file = |name: &str| json!({"filename": format!("{tls_dir}/{name}")});
    let watched = json!({"path": tls_dir});
    let certificate =
        json!({"certificate_chain": file("tls.crt"), "private_key": file("tls.key"), "watched_directory": watched});
    let trust = json!({"trusted_ca": file("ca.crt"), "watched_directory": watched});
    [(CERTIFICATE_SECRET, "tls_certificate", certificate), (TRUST_SECRET, "validation_context", trust)].map(
        |(name, field, value)| {
            let type_url = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
            (
                format!("{name}.json"),
                json!({"resources": [{"@type": type_url, "name": name, field: value}]}).to_string(),
            )
        },
    )
}

/// A proxy beside its control plane: plain ADS over a Unix socket, and no TCP port of its own.
pub fn for_local(gateway: &str, node_id: &str, xds_socket: &Path, admin_socket: &Path) -> Value {
    let private_socket = json!({"path": admin_socket.to_string_lossy(), "mode": 0o600});
    let node = json!({"cluster": gateway, "id": node_id});
    let xds = xds_cluster("STATIC", json!({"pipe": {"path": xds_socket.to_string_lossy()}}));
    common(node, private_socket, &[DEFAULT_MEMORY_BYTES.to_string()], json!({"clusters": [xds]}))
}

fn common(node: Value, admin_socket: Value, memory_bounds: &[String], static_resources: Value) -> Value {
    // Without a timeout Envoy waits for its configuration, where by default it would start empty after 15 s.
    let from_ads = json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
    json!({
        "node": node,
        "admin": {"address": {"pipe": admin_socket}, "ignore_global_conn_limit": true},
        "static_resources": static_resources,
        "dynamic_resources": {
            "ads_config": {
                "api_type": "DELTA_GRPC",
                "transport_api_version": "V3",
                "set_node_on_first_message_only": true,
                "grpc_services": [{"envoy_grpc": {
                    "cluster_name": XDS_CLUSTER,
                    "retry_policy": {"retry_back_off": {"base_interval": "0.1s", "max_interval": "2s"}},
                }}],
            },
            "cds_config": from_ads,
            "lds_config": from_ads,
        },
        "cluster_manager": {"enable_deferred_cluster_creation": true},
        "stats_config": {"stats_matcher": {"inclusion_list": {"patterns": kept_statistics()}}},
        "deferred_stat_options": {"enable_deferred_creation_stats": true},
        "layered_runtime": {"layers": [{"name": "portico", "static_layer": {
            "re2.max_program_size.error_level": MAX_REGEX_PROGRAM_SIZE,
            "re2.max_program_size.warn_level": MAX_REGEX_PROGRAM_SIZE,
        }}]},
        "overload_manager": overload::manager(memory_bounds),
    })
}

/// Envoy's statistics for each cluster, route table and secret would be most of its memory, so few of those are kept.
fn kept_statistics() -> Vec<Value> {
    let families = [
        "access_logs.",
        "cluster_manager.",
        "control_plane.",
        "listener.",
        "listener_manager.",
        "overload.",
        "server.",
        "tcp.",
        "tracing.",
        "udp.",
    ];
    let all_of_http_but_rds = r"http\.[^.]+\.([^r]|r[^d]).*";
    let of_clusters = r"cluster\.[^.]+\.(upstream_(rq_(total|active|[1-5]xx|time|timeout|retry)|cx_(active|connect_fail))|outlier_detection\.ejections_enforced_total)";
    let patterns = [all_of_http_but_rds, of_clusters, ".*rate_?limit.*"];
    let prefixes = families.into_iter().map(|prefix| json!({"prefix": prefix}));
    prefixes.chain(patterns.map(|regex| json!({"safe_regex": {"regex": regex}}))).collect()
}

fn cluster(name: &'static str, discovery: &'static str, address: Value) -> Cluster {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address}}]}]);
    Cluster {
        name,
        r#type: discovery,
        connect_timeout: "2s",
        load_assignment: json!({"cluster_name": name, "endpoints": endpoints}),
        dns: None,
        transport_socket: None,
        typed_extension_protocol_options: None,
    }
}

fn xds_cluster(discovery: &'static str, address: Value) -> Cluster {
    // Pings find a control plane that vanished without closing its connections.
    let options = json!({
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
            "@type": "type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions",
            // A stream that one replica turns away must be able to reach another.
            "common_http_protocol_options": {"max_requests_per_connection": 1},
            "explicit_http_config": {
                "http2_protocol_options": {"connection_keepalive": {"interval": "30s", "timeout": "20s"}},
            },
        },
    });
    Cluster { typed_extension_protocol_options: Some(options), ..cluster(XDS_CLUSTER, discovery, address) }
}

/// Envoy opens its listeners, this one too, only once the first configuration is complete. Readiness is answered by a
/// worker and not by the admin interface, whose thread may be busy with a large update.
fn status_listener(address: &str, port: u16) -> Value {
    let header = |name: &str, value: &str| json!([{"name": name, "string_match": {"exact": value}}]);
    let manager = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": STATUS_STAT_PREFIX,
        "route_config": {"virtual_hosts": [{
            "name": "status",
            "domains": ["*"],
            "routes": [{
                "match": {"path": METRICS_PATH, "headers": header(":method", "GET")},
                "route": {"cluster": ADMIN_CLUSTER},
            }],
        }]},
        "http_filters": [
            {"name": "envoy.filters.http.health_check", "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.filters.http.health_check.v3.HealthCheck",
                "pass_through_mode": false,
                "headers": header(":path", READINESS_PATH),
            }},
            {"name": "envoy.filters.http.router", "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router",
            }},
        ],
    });
    json!({
        "name": STATUS_STAT_PREFIX,
        "stat_prefix": STATUS_STAT_PREFIX,
        "address": {"socket_address": {"address": address, "port_value": port}},
        "ignore_global_conn_limit": true,
        "bypass_overload_manager": true,
        "filter_chains": [{"filters": [{"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}]}],
    })
}
