//! Signing in without a Secret. An environment belongs to a whole process, so each case runs in one of its own.

use portico_clouds::{Cloud, Proxy, account::*};
use portico_dns::{Credentials, HttpSettings};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Account, connect, in_each};

const ZONE_VARIABLE: &str = "PORTICO_TEST_ZONE";

/// Lists the account's zone in a process that has no other variables than these, and returns what came of it.
async fn list_in_pod(account: &Account, variables: &[(&str, &str)]) -> String {
    let cloud = Cloud::ALL.iter().position(|cloud| *cloud == account.fake.cloud);
    let zone = json!({ "cloud": cloud, "settings": account.settings, "ca": account.fake.ca });
    let mut pod = Command::new(std::env::current_exe().unwrap());
    pod.args([
        "--exact",
        "clouds::pod_identity::a_pod_without_an_identity_is_told_which_variable_it_lacks",
        "--nocapture",
    ]);
    let output = pod.env_clear().envs(variables.iter().copied()).env(ZONE_VARIABLE, zone.to_string()).output();
    String::from_utf8(output.await.unwrap().stderr).unwrap()
}

async fn act_as_pod(zone: Value) {
    let cloud = Cloud::ALL[zone["cloud"].as_u64().unwrap() as usize];
    let http = HttpSettings { proxy: None, no_proxy: None, extra_ca: zone["ca"].as_str().map(Into::into) };
    match async { connect(cloud, &zone["settings"], Credentials::default(), http).await?.list().await }.await {
        Ok(_) => eprint!("listed"),
        Err(error) => eprint!("{:?}: {error}", error.kind),
    }
}

/// The other processes enter through this test too.
#[tokio::test]
async fn a_pod_without_an_identity_is_told_which_variable_it_lacks() {
    if let Ok(zone) = std::env::var(ZONE_VARIABLE) {
        return act_as_pod(zone.parse().unwrap()).await;
    }
    in_each(&Cloud::ALL, async |account| {
        let result = list_in_pod(&account, &[]).await;
        assert!(result.starts_with("Credentials: the zone names no Secret, and the Pod has no variable "), "{result}");
    })
    .await;
}

#[tokio::test]
async fn eks_pods_use_their_service_accounts_role_or_the_agent() {
    let account = Account::open(Cloud::Route53).await;
    account.fake.state().account.restricted_to = Some(AWS_POD_ROLE);
    let token = account.project_token();
    let variables = [("AWS_ROLE_ARN", AWS_POD_ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", &token)];
    assert_eq!(list_in_pod(&account, &variables).await, "listed");

    let agent = format!("https://{}/v1/credentials", account.fake.address);
    let ca = account.file("ca.pem", &account.fake.ca);
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.as_str()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
        ("SSL_CERT_FILE", &ca),
    ];
    assert_eq!(list_in_pod(&account, &variables).await, "listed");
}

#[tokio::test]
async fn google_pods_use_a_credentials_file_or_ask_the_server_they_are_told_to() {
    let mut account = Account::open(Cloud::Google).await;
    let federation = account.google_federation();
    let file = account.file("credentials.json", &federation.to_string());
    assert_eq!(list_in_pod(&account, &[("GOOGLE_APPLICATION_CREDENTIALS", &file)]).await, "listed");

    let url = format!("https://{}/computeMetadata/v1/instance/service-accounts/default/token", account.fake.address);
    (account.settings["tokenEndpoint"], account.settings["metadataServer"]) = (url.into(), true.into());
    assert_eq!(list_in_pod(&account, &[("SSL_CERT_FILE", &account.file("ca.pem", &account.fake.ca))]).await, "listed");
}

#[tokio::test]
async fn aks_pods_use_workload_identity_and_the_proxy_in_their_environment() {
    let account = Account::open(Cloud::AzurePrivate).await;
    let (token, proxy) = (account.project_token(), Proxy::start(account.fake.address).await.unwrap());
    let variables = [
        ("AZURE_TENANT_ID", AZURE_TENANT_ID),
        ("AZURE_CLIENT_ID", AZURE_CLIENT_ID),
        ("AZURE_FEDERATED_TOKEN_FILE", &token),
        ("HTTPS_PROXY", &proxy.url),
    ];
    assert_eq!(list_in_pod(&account, &variables).await, "listed");
    assert!(proxy.tunnels() > 0);
}

#[tokio::test]
async fn ibm_pods_use_a_trusted_profile() {
    let mut account = Account::open(Cloud::IbmDnsServices).await;
    account.settings["trustedProfileID"] = IBM_TRUSTED_PROFILE.into();
    assert_eq!(list_in_pod(&account, &[("IBMCLOUD_CR_TOKEN_FILENAME", &account.project_token())]).await, "listed");
}
