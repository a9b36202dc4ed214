//! What an OpenShift cluster says about itself. Elsewhere these kinds are not served, and every answer is the default.

use k8s_openapi::api::core::v1::{ConfigMap, EnvVar};
use portico_crds::Platform;
use portico_dns::HttpSettings;
use portico_runtime::{Cache, Key, Runtime, Source, api_resource};
use serde_json::Value;

use crate::desired::openshift::{text, tls};

/// The ConfigMap into which OpenShift injects the cluster's CA bundle.
pub const TRUSTED_CA: &str = "portico-trusted-ca";
const NAME: &str = "cluster";

pub struct Config {
    infrastructure: Cache<Value>,
    dns: Cache<Value>,
    proxy: Cache<Value>,
    api_server: Cache<Value>,
    feature_gates: Cache<Value>,
    trusted_ca: Cache<Value>,
}

/// The one object of a cache, or null.
fn read(cache: &Cache<Value>) -> Value {
    cache.get(&Key::cluster(NAME)).map(|object| (*object).clone()).unwrap_or_default()
}

impl Config {
    pub fn watch(runtime: &Runtime) -> Self {
        // Each object is reduced to the part that matters.
        let watch = |source: Source, name: &str, pointer: &'static str| {
            let source = source.fields(&format!("metadata.name={name}"));
            Cache::watch_with(runtime, source, move |object| object.data.pointer(pointer).cloned())
        };
        let config = |kind, plural, pointer| {
            watch(Source::new(api_resource("config.openshift.io", "v1", kind, plural)), NAME, pointer)
        };
        Self {
            infrastructure: config("Infrastructure", "infrastructures", "/status"),
            dns: config("DNS", "dnses", "/spec"),
            proxy: config("Proxy", "proxies", ""),
            api_server: config("APIServer", "apiservers", "/spec/tlsSecurityProfile"),
            feature_gates: config("FeatureGate", "featuregates", "/status/featureGates"),
            trusted_ca: watch(
                Source::of::<ConfigMap>().namespace(runtime.namespace()),
                TRUSTED_CA,
                "/data/ca-bundle.crt",
            ),
        }
    }

    fn caches(&self) -> [&Cache<Value>; 6] {
        [&self.infrastructure, &self.dns, &self.proxy, &self.api_server, &self.feature_gates, &self.trusted_ca]
    }

    /// These objects change a few times in a cluster's life, so listeners are not told which did.
    pub fn on_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        for cache in self.caches() {
            cache.on_any_change(changed.clone());
        }
    }

    /// The Infrastructure's `platformStatus` and the DNS object's spec, once both are there.
    pub(crate) fn cloud(&self) -> Option<(Value, Value)> {
        let (platform, dns) = (read(&self.infrastructure)["platformStatus"].clone(), read(&self.dns));
        (!platform.is_null() && !dns.is_null()).then_some((platform, dns))
    }

    pub fn platform(&self) -> Option<Platform> {
        match read(&self.infrastructure)["platformStatus"]["type"].as_str()? {
            "AWS" => Some(Platform::Aws),
            "GCP" => Some(Platform::Gcp),
            "Azure" => Some(Platform::Azure),
            "IBMCloud" | "PowerVS" => Some(Platform::IbmCloud),
            "BareMetal" => Some(Platform::BareMetal),
            _ => None,
        }
    }

    /// Whether the cluster asks for one replica of each service, or for several, if it says.
    pub fn is_single_replica(&self) -> Option<bool> {
        text(&read(&self.infrastructure)["infrastructureTopology"]).map(|topology| topology == "SingleReplica")
    }

    pub(crate) fn has_own_authorities(&self) -> bool {
        text(&read(&self.proxy)["spec"]["trustedCA"]["name"]).is_some()
    }

    /// How to reach the world outside the cluster.
    pub fn http(&self) -> HttpSettings {
        let proxy = read(&self.proxy);
        let bundle = self.trusted_ca.find_map(|bundle| text(bundle).map(str::to_owned));
        HttpSettings {
            proxy: text(&proxy["status"]["httpsProxy"]).map(str::to_owned),
            no_proxy: text(&proxy["status"]["noProxy"]).map(str::to_owned),
            extra_ca: if self.has_own_authorities() { bundle } else { None },
        }
    }

    /// The variables that give a control plane the cluster's TLS security profile.
    pub fn tls_variables(&self) -> Vec<EnvVar> {
        tls::variables(&read(&self.api_server))
    }

    pub fn allows_crds(&self) -> bool {
        !is_disabled(&read(&self.feature_gates), "GatewayAPI")
    }

    pub fn allows_controller(&self) -> bool {
        self.allows_crds() && !is_disabled(&read(&self.feature_gates), "GatewayAPIController")
    }
}

/// Whether the newest release in a FeatureGate's status lists `gate` as disabled. Releases drop a gate once its
/// feature is always on.
pub fn is_disabled(releases: &Value, gate: &str) -> bool {
    let numbers = |release: &&Value| -> Vec<u64> {
        let version = release["version"].as_str().unwrap_or_default();
        version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
    };
    let newest = releases.as_array().into_iter().flatten().max_by_key(numbers);
    newest.and_then(|release| release["disabled"].as_array()).is_some_and(|all| all.iter().any(|it| it["name"] == gate))
}
