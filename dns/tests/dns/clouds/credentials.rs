//! Signing in with a Secret.

use portico_clouds::{Cloud, account::*};
use portico_dns::{Change, ErrorKind};
use serde_json::json;

use super::{Account, in_each};
use crate::contract::subject::set;

const TOKEN_CLOUDS: [Cloud; 4] = [Cloud::AzurePublic, Cloud::AzurePrivate, Cloud::IbmCis, Cloud::IbmDnsServices];

#[tokio::test]
async fn revoked_credentials_give_the_same_harmless_error_each_time_until_the_secret_is_rotated() {
    in_each(&Cloud::ALL, async |mut account| {
        let old = account.fake.state().account.secret.clone();
        account.fake.state().account.rotate();
        let message = account.refusal(ErrorKind::Credentials).await;
        let causes = ["SignatureDoesNotMatch", "authError", "AADSTS7000215: Invalid client secret", "BXNIM0415E"];
        assert!(causes.iter().any(|cause| message.contains(cause)), "{message}");
        assert!(!message.contains(&old) && !message.contains('\n'), "{message}");
        assert_eq!(account.refusal(ErrorKind::Credentials).await, message);

        account.secret = account.fake.secret();
        account.assert_works().await;
    })
    .await;
}

#[tokio::test]
async fn a_missing_permission_is_a_matter_of_credentials() {
    in_each(&Cloud::ALL, async |account| {
        account.fake.state().account.restricted_to = Some("someone else");
        let message = account.refusal(ErrorKind::Credentials).await;
        assert!(message.contains("AccessDenied") || message.contains("403"), "{message}");
    })
    .await;
}

#[tokio::test]
async fn a_secret_without_the_clouds_keys_says_which_it_needs() {
    in_each(&Cloud::ALL, async |mut account| {
        let keys = account.fake.secret();
        account.set_secret([("password", "hunter2")]);
        let message = account.refusal(ErrorKind::Credentials).await;
        assert!(keys.keys().any(|key| message.contains(key)), "{message}");
    })
    .await;
}

#[tokio::test]
async fn values_saved_by_an_editor_work() {
    in_each(&Cloud::ALL, async |mut account| {
        account.secret.values_mut().for_each(|value| *value = format!("\u{feff}{value}\r\n"));
        account.assert_works().await;
    })
    .await;
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_refused_or_runs_out() {
    in_each(&TOKEN_CLOUDS, async |account| {
        let sessions = || account.fake.state().account.sessions.len();
        let provider = account.provider().await;
        provider.list().await.unwrap();
        provider.list().await.unwrap();
        assert_eq!(sessions(), 1);

        account.fake.state().account.sessions.clear();
        account.fake.state().account.session_lifetime = 0;
        provider.apply(&[Change::Create(set("www", "A", &["192.0.2.1"]))]).await.unwrap();
        let before = sessions();
        provider.list().await.unwrap();
        assert_eq!(sessions(), before + 1);
    })
    .await;
}

/// The kubelet replaces the token, and the cloud ends the sessions that the old one opened.
async fn assert_follows_its_token_file(account: &Account) {
    let provider = account.provider().await;
    provider.list().await.unwrap();
    account.fake.state().account.rotate();
    assert_eq!(provider.list().await.unwrap_err().kind, ErrorKind::Credentials);
    account.project_token();
    provider.list().await.unwrap();
}

#[tokio::test]
async fn aws_profile_files_work_in_the_forms_that_people_keep_them() {
    let mut account = Account::open(Cloud::Route53).await;
    let secret = account.fake.state().account.secret.clone();
    let keys = format!("aws_access_key_id = {AWS_ACCESS_KEY_ID}\naws_secret_access_key={secret}");
    for file in [
        format!("[default]\n{keys}"),
        format!("# DNS\n[other]\naws_access_key_id = x\n\n[default]\n{keys}\n").replace('\n', "\r\n"),
        format!("[profile dns]\nregion = us-east-1\n{keys}"),
    ] {
        // As on OpenShift, the file wins over the separate keys.
        account.set_secret([("credentials", &file), ("aws_access_key_id", "stale")]);
        account.assert_works().await;
    }

    account.fake.state().account.restricted_to = Some(AWS_SHARED_ROLE);
    let role = format!("role_arn = {AWS_SHARED_ROLE}\nexternal_id = {AWS_EXTERNAL_ID}\nsource_profile = base");
    account.set_secret([("credentials", &format!("[default]\n{role}\n[base]\n{keys}"))]);
    account.assert_works().await;
}

#[tokio::test]
async fn an_unusable_aws_profile_file_is_explained_without_quoting_it() {
    let mut account = Account::open(Cloud::Route53).await;
    for (file, cause) in [
        ("[default]\naws_secret_access_key hunter2", "line 2"),
        ("[default]\ncredential_process = false hunter2", "needs aws_access_key_id"),
        ("[a]\nx = hunter2\n[b]\nx = 2", "no profile default"),
        ("[default]\nrole_arn = a\nsource_profile = b\n[b]\nrole_arn = b\nsource_profile = default", "loops"),
    ] {
        account.set_secret([("credentials", file)]);
        let message = account.refusal(ErrorKind::Credentials).await;
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn aws_web_identity_reaches_a_shared_zone_through_an_assumed_role() {
    let mut account = Account::open(Cloud::Route53).await;
    let file = format!("[default]\nrole_arn = {AWS_POD_ROLE}\nweb_identity_token_file = {}", account.project_token());
    account.set_secret([("credentials", &file)]);
    account.fake.state().account.restricted_to = Some(AWS_POD_ROLE);
    assert_follows_its_token_file(&account).await;

    account.fake.state().account.restricted_to = Some(AWS_SHARED_ROLE);
    account.settings["assumeRoleARN"] = AWS_SHARED_ROLE.into();
    assert!(account.refusal(ErrorKind::Credentials).await.contains("sts:AssumeRole"));
    account.settings["externalID"] = AWS_EXTERNAL_ID.into();
    assert_follows_its_token_file(&account).await;
}

#[tokio::test]
async fn google_federation_works_directly_and_through_a_service_account() {
    let mut account = Account::open(Cloud::Google).await;
    let mut file = account.google_federation();
    account.set_secret([("service_account.json", &file.to_string())]);
    assert_follows_its_token_file(&account).await;

    account.fake.state().account.restricted_to = Some(GOOGLE_SERVICE_ACCOUNT);
    account.refusal(ErrorKind::Credentials).await;
    let accounts = format!("https://{}/v1/projects/-/serviceAccounts", account.fake.address);
    file["service_account_impersonation_url"] =
        format!("{accounts}/{GOOGLE_SERVICE_ACCOUNT}:generateAccessToken").into();
    account.set_secret([("service_account.json", &file.to_string())]);
    assert_follows_its_token_file(&account).await;

    let token = account.file("token.json", &json!({ "id_token": account.fake.state().account.pod_token }).to_string());
    file["credential_source"] =
        json!({ "file": token, "format": { "type": "json", "subject_token_field_name": "id_token" } });
    account.settings["tokenEndpoint"] = file["token_url"].take();
    account.set_secret([("service_account.json", &file.to_string())]);
    account.assert_works().await;
}

#[tokio::test]
async fn unusable_google_credentials_are_explained_without_quoting_them() {
    let mut account = Account::open(Cloud::Google).await;
    let mut broken_key: serde_json::Value = account.secret["service_account.json"].parse().unwrap();
    broken_key["private_key"] = "-----BEGIN hunter2".into();
    let mut program = account.google_federation();
    program["credential_source"] = json!({ "executable": { "command": "false hunter2" } });
    for (file, cause) in [
        ("{\"private_key\": hunter2".to_owned(), "not JSON"),
        (
            json!({ "type": "authorized_user", "client_secret": "hunter2" }).to_string(),
            "service_account or external_account",
        ),
        (broken_key.to_string(), "private_key"),
        (program.to_string(), "credential_source.file"),
    ] {
        account.set_secret([("service_account.json", &file)]);
        let message = account.refusal(ErrorKind::Credentials).await;
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn azure_workload_identity_follows_its_token_file() {
    let mut account = Account::open(Cloud::AzurePublic).await;
    account.secret.remove("azure_client_secret");
    let token_file = account.project_token();
    account.secret.insert("azure_federated_token_file".into(), token_file.clone());
    assert_follows_its_token_file(&account).await;

    std::fs::remove_file(&token_file).unwrap();
    assert!(account.refusal(ErrorKind::Credentials).await.contains(&token_file));
}

#[tokio::test]
async fn azure_asks_for_the_audience_of_a_sovereign_cloud() {
    for (cloud, audience) in [
        ("AzureUSGovernmentCloud", "https://management.usgovcloudapi.net"),
        ("AzureChinaCloud", "https://management.chinacloudapi.cn"),
    ] {
        let mut account = Account::open(Cloud::AzurePublic).await;
        account.fake.state().account.resource_manager = audience;
        assert!(account.refusal(ErrorKind::Credentials).await.contains("AADSTS500011"));
        account.settings["cloud"] = cloud.into();
        account.assert_works().await;
    }
}
