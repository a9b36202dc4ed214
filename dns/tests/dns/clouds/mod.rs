//! The cloud providers against their fakes, beyond the contract that all providers share.

mod credentials;
mod failures;
mod pod_identity;
mod records;
mod zones;

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use futures::future::join_all;
use portico_clouds::{Cloud, Fake, Set};
use portico_dns::{
    Connection, Credentials, ErrorKind, HttpSettings, Provider, ProviderError,
    providers::{azure, google, ibm, route53},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::contract::subject::{DOMAIN, name};

/// A fake cloud, and the settings and Secret to reach it with, which a test may change.
pub struct Account {
    pub fake: Fake,
    /// The fields of the DNSZone's provider.
    pub settings: Value,
    pub secret: BTreeMap<String, String>,
    pub http: HttpSettings,
    folder: TempDir,
}

impl Account {
    pub async fn open(cloud: Cloud) -> Self {
        let fake = Fake::start(cloud, Ipv4Addr::LOCALHOST.into(), DOMAIN).await.unwrap();
        let settings = fake.provider().as_object().unwrap().values().next().unwrap().clone();
        let http = HttpSettings { proxy: None, no_proxy: None, extra_ca: Some(fake.ca.clone()) };
        Self { secret: fake.secret(), fake, settings, http, folder: tempfile::tempdir().unwrap() }
    }

    pub async fn connect(&self) -> Result<Arc<dyn Provider>, ProviderError> {
        connect(self.fake.cloud, &self.settings, self.secret.clone().into_iter().collect(), self.http.clone()).await
    }

    pub async fn provider(&self) -> Arc<dyn Provider> {
        self.connect().await.unwrap()
    }

    /// Why the zone cannot be listed. The error must be of `kind`.
    async fn refusal(&self, kind: ErrorKind) -> String {
        let error = async { self.connect().await?.list().await }.await.expect_err("the zone was listed");
        assert_eq!(error.kind, kind, "{:?}: {error}", self.fake.cloud);
        error.message
    }

    async fn assert_works(&self) {
        self.put("probe", "A", &["192.0.2.1"]);
        assert!(self.provider().await.list().await.unwrap().iter().any(|set| set.name == name("probe")));
    }

    fn put(&self, label: &str, kind: &str, values: &[&str]) {
        self.fake.state().zone.put(stored_set(label, kind, values));
    }

    pub fn stored(&self, label: &str, kind: &str) -> Vec<String> {
        let state = self.fake.state();
        state.zone.get(name(label).as_str(), kind).into_iter().flat_map(Set::values).map(Into::into).collect()
    }

    fn file(&self, name: &str, contents: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Writes the token that the cloud now trusts, as the kubelet would, and returns its path.
    fn project_token(&self) -> String {
        self.file("token", &self.fake.state().account.pod_token)
    }

    fn set_secret<const N: usize>(&mut self, entries: [(&str, &str); N]) {
        self.secret = entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    }

    /// The configuration file of Google's workload identity federation.
    fn google_federation(&mut self) -> Value {
        self.settings["project"] = portico_clouds::account::GOOGLE_PROJECT.into();
        json!({
            "type": "external_account",
            "audience": portico_clouds::account::GOOGLE_AUDIENCE,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("https://{}/v1/token", self.fake.address),
            "credential_source": { "file": self.project_token(), "format": { "type": "text" } },
        })
    }
}

fn stored_set(label: &str, kind: &str, values: &[&str]) -> Set {
    Set::new(name(label).as_str(), kind, 300, values.iter().copied())
}

async fn in_each(clouds: &[Cloud], test: impl AsyncFn(Account)) {
    join_all(clouds.iter().map(|cloud| async { test(Account::open(*cloud).await).await })).await;
}

async fn connect(
    cloud: Cloud,
    settings: &Value,
    credentials: Credentials,
    http: HttpSettings,
) -> Result<Arc<dyn Provider>, ProviderError> {
    let private = settings["private"].as_bool().unwrap_or(cloud.is_private());
    let domain = settings["domain"].as_str().unwrap_or(DOMAIN).parse().unwrap();
    let connection = Connection { domain, private, credentials, http };
    let text = |field: &str| settings[field].as_str().map(String::from);
    let (endpoint, token_endpoint) = (text("endpoint"), text("tokenEndpoint"));
    match cloud {
        Cloud::Route53 => {
            let settings = route53::Settings {
                hosted_zone_id: text("hostedZoneID"),
                tags: serde_json::from_value(settings["tags"].clone()).unwrap_or_default(),
                region: text("region"),
                assume_role_arn: text("assumeRoleARN"),
                external_id: text("externalID"),
                endpoint,
                sts_endpoint: text("stsEndpoint"),
            };
            route53::connect(&settings, &connection).await
        }
        Cloud::Google => {
            let (managed_zone, project) = (text("managedZone").unwrap(), text("project"));
            let metadata_server = settings["metadataServer"] == true;
            let settings = google::Settings { managed_zone, project, endpoint, token_endpoint, metadata_server };
            google::connect(&settings, &connection).await
        }
        Cloud::AzurePublic | Cloud::AzurePrivate => {
            let cloud = match settings["cloud"].as_str() {
                Some("AzureUSGovernmentCloud") => azure::Cloud::UsGovernment,
                Some("AzureChinaCloud") => azure::Cloud::China,
                _ => azure::Cloud::Public,
            };
            let settings = azure::Settings { zone_id: text("zoneID").unwrap(), cloud, endpoint, token_endpoint };
            azure::connect(&settings, &connection).await
        }
        Cloud::IbmCis | Cloud::IbmDnsServices => {
            let (instance_crn, zone_id) = (text("instanceCRN").unwrap(), text("zoneID").unwrap());
            let trusted_profile_id = text("trustedProfileID");
            let settings = ibm::Settings { instance_crn, zone_id, trusted_profile_id, endpoint, token_endpoint };
            ibm::connect(&settings, &connection).await
        }
    }
}
