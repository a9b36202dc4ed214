//! Who may call a fake.

use std::collections::BTreeMap;

pub const AWS_ACCESS_KEY_ID: &str = "AKIAFAKEFAKEFAKEFAKE";
/// The role that a Pod's token is good for.
pub const AWS_POD_ROLE: &str = "arn:aws:iam::111111111111:role/portico";
/// A role in another account, which asks for [`AWS_EXTERNAL_ID`].
pub const AWS_SHARED_ROLE: &str = "arn:aws:iam::222222222222:role/shared-zone";
pub const AWS_EXTERNAL_ID: &str = "cluster-one";
pub const AWS_ZONE_ID: &str = "Z0FAKEZONE";
pub const AZURE_TENANT_ID: &str = "11111111-1111-1111-1111-111111111111";
pub const AZURE_CLIENT_ID: &str = "22222222-2222-2222-2222-222222222222";
pub const GOOGLE_PROJECT: &str = "fake-project";
pub const GOOGLE_SERVICE_ACCOUNT: &str = "portico@fake-project.iam.gserviceaccount.com";
pub const GOOGLE_AUDIENCE: &str =
    "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/cluster/providers/cluster";
pub const IBM_TRUSTED_PROFILE: &str = "Profile-33333333-3333-3333-3333-333333333333";

/// The principal behind long-lived credentials.
pub(crate) const OWNER: &str = "owner";

pub struct Account {
    /// The secret key, key id, client secret or API key. Changing it is a rotation.
    pub secret: String,
    /// The Kubernetes token that the cloud trusts.
    pub pod_token: String,
    /// If set, the only principal with access to the zone: an AWS role or a Google service account.
    pub restricted_to: Option<&'static str>,
    /// The audience of Azure's tokens, which differs in the sovereign clouds.
    pub resource_manager: &'static str,
    /// Route53's other hosted zones, each with its domain and whether it is private. The fake's own is tagged
    /// `cluster=one`, and these are tagged `cluster=other`.
    pub other_zones: Vec<(String, bool)>,
    /// In seconds.
    pub session_lifetime: u32,
    /// Each token that was issued, and whom it stands for.
    pub sessions: BTreeMap<String, &'static str>,
}

impl Account {
    pub(crate) fn new() -> Self {
        Self {
            secret: random(),
            pod_token: random(),
            restricted_to: None,
            resource_manager: "https://management.azure.com",
            other_zones: Vec::new(),
            session_lifetime: 3600,
            sessions: BTreeMap::new(),
        }
    }

    /// Replaces every credential, and ends every session.
    pub fn rotate(&mut self) {
        self.secret = random();
        self.pod_token = random();
        self.sessions.clear();
    }

    pub(crate) fn open_session(&mut self, principal: &'static str) -> String {
        let token = random();
        self.sessions.insert(token.clone(), principal);
        token
    }

    pub(crate) fn principal(&self, token: Option<&str>) -> Option<&'static str> {
        self.sessions.get(token?).copied()
    }

    pub(crate) fn admits(&self, principal: &str) -> bool {
        self.restricted_to.is_none_or(|only| only == principal)
    }
}

pub(crate) fn random() -> String {
    format!("{:032x}", fastrand::u128(..))
}
