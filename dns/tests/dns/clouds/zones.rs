//! Finding the zone, and refusing the wrong one.

use portico_clouds::{Cloud, account::*};
use portico_dns::ErrorKind;
use serde_json::json;

use super::{Account, in_each};

#[tokio::test]
async fn a_zone_of_another_domain_or_visibility_is_refused() {
    in_each(&Cloud::ALL, async |mut account| {
        account.settings["domain"] = "example.org".into();
        assert!(account.refusal(ErrorKind::Settings).await.ends_with("is for example.com, not example.org"));

        account.settings["domain"].take();
        account.settings["private"] = (!account.fake.cloud.is_private()).into();
        let message = account.refusal(ErrorKind::Settings).await;
        assert!(message.contains("private") && message.contains("public"), "{message}");
    })
    .await;
}

#[tokio::test]
async fn a_zone_that_does_not_exist_is_a_matter_of_settings() {
    in_each(&Cloud::ALL, async |mut account| {
        for field in ["hostedZoneID", "managedZone", "zoneID"] {
            if let Some(id) = account.settings[field].as_str() {
                let elsewhere = id.replace("/dns/", "/other/");
                account.settings[field] = if elsewhere == id { "missing".into() } else { elsewhere.into() };
            }
        }
        let message = account.refusal(ErrorKind::Settings).await;
        assert!(message.contains("NoSuchHostedZone") || message.contains("404"), "{message}");
    })
    .await;
}

#[tokio::test]
async fn malformed_settings_name_their_field() {
    for (cloud, field, value) in [
        (Cloud::Route53, "region", "us east"),
        (Cloud::Route53, "stsEndpoint", "ftp://127.0.0.1"),
        (Cloud::Google, "managedZone", "projects/p"),
        (Cloud::Google, "endpoint", "https://user:hunter2@127.0.0.1"),
        (Cloud::AzurePublic, "zoneID", "example.com"),
        (Cloud::AzurePublic, "tokenEndpoint", "http://127.0.0.1"),
        (Cloud::IbmCis, "instanceCRN", "crn:v1:bluemix:public:kms:global:a/1:2::"),
    ] {
        let mut account = Account::open(cloud).await;
        account.settings[field] = value.into();
        let message = account.refusal(ErrorKind::Settings).await;
        assert!(message.starts_with(field) && !message.contains("hunter2"), "{message}");
    }
    let mut account = Account::open(Cloud::Route53).await;
    account.http.extra_ca = Some("not a certificate".into());
    assert!(account.refusal(ErrorKind::Settings).await.contains("CA bundle"));
    account.http.proxy = Some("user:hunter2@proxy".into());
    assert_eq!(account.refusal(ErrorKind::Settings).await, "the proxy is not an http:// or https:// URL");
}

#[tokio::test]
async fn ids_and_endpoints_work_as_the_clouds_own_tools_print_them() {
    in_each(&Cloud::ALL, async |mut account| {
        let settings = &mut account.settings;
        let (field, value) = match account.fake.cloud {
            Cloud::Route53 => ("hostedZoneID", format!("/hostedzone/{AWS_ZONE_ID}")),
            Cloud::Google => ("managedZone", format!("projects/{GOOGLE_PROJECT}/managedZones/fake-zone")),
            Cloud::AzurePublic | Cloud::AzurePrivate => ("zoneID", settings["zoneID"].as_str().unwrap().to_lowercase()),
            Cloud::IbmCis => ("tokenEndpoint", format!("https://{}/identity/token", account.fake.address)),
            Cloud::IbmDnsServices => ("endpoint", format!("https://{}/v1", account.fake.address)),
        };
        settings[field] = value.into();
        settings["endpoint"] = format!("{}/", settings["endpoint"].as_str().unwrap()).into();
        account.assert_works().await;
    })
    .await;
}

#[tokio::test]
async fn route53_finds_a_zone_by_domain_visibility_and_tags() {
    let mut account = Account::open(Cloud::Route53).await;
    (account.settings["hostedZoneID"], account.settings["private"]) = (json!(null), json!(true));
    account.fake.state().zone.private = true;
    let add_zones = |account: &Account, count: usize, domain: &str, private: bool| {
        account.fake.state().account.other_zones.extend(vec![(domain.to_owned(), private); count]);
    };
    add_zones(&account, 100, "example.org", true);
    add_zones(&account, 1, "example.com", false);
    account.assert_works().await;

    add_zones(&account, 11, "example.com", true);
    assert!(account.refusal(ErrorKind::Settings).await.contains("more than one private hosted zone for example.com"));
    account.settings["tags"] = json!({ "cluster": "one" });
    account.assert_works().await;
    account.settings["tags"]["team"] = "shop".into();
    assert!(account.refusal(ErrorKind::Settings).await.contains("no private hosted zone"));
}
