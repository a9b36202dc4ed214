//! Who may have which configuration from the control plane.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::harness::*;

/// The names of the listeners that a proxy of `gateway` is sent first.
async fn listeners(address: &str, tls: Option<ClientTlsConfig>, gateway: &str) -> anyhow::Result<Vec<String>> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(url(address, 18000, "").replace("http", "https"))?.tls_config(tls)?,
        None => Endpoint::from_shared(url(address, 18000, ""))?,
    };
    let subscribe = |type_name: &str| DeltaDiscoveryRequest {
        node: Some(Node { id: "test".to_owned(), cluster: gateway.to_owned(), ..Node::default() }),
        type_url: format!("type.googleapis.com/envoy.config.{type_name}"),
        ..DeltaDiscoveryRequest::default()
    };
    let (requests, outgoing) = futures::channel::mpsc::unbounded();
    let outgoing = stream::iter([subscribe("cluster.v3.Cluster"), subscribe("listener.v3.Listener")]).chain(outgoing);
    let mut client = AggregatedDiscoveryServiceClient::new(endpoint.connect().await?);
    let mut responses = client.delta_aggregated_resources(outgoing).await?.into_inner();
    let wait = std::time::Duration::from_secs(60);
    while let Some(response) = tokio::time::timeout(wait, responses.message()).await.expect("an answer or a refusal")? {
        if response.type_url.ends_with("Listener") {
            return Ok(response.resources.into_iter().map(|resource| resource.name).collect());
        }
        let (type_url, response_nonce) = (response.type_url, response.nonce);
        requests.unbounded_send(DeltaDiscoveryRequest {
            type_url,
            response_nonce,
            ..DeltaDiscoveryRequest::default()
        })?;
    }
    anyhow::bail!("the stream ended")
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_proxy_gets_its_own_gateways_configuration_or_nothing() {
    let test = Test::start("xds").await;
    for gateway in ["mine", "theirs"] {
        test.gateway(gateway, json!({})).await;
        test.wait_programmed(gateway).await;
    }
    let service = test.get("Service", &Installation::shared().control_plane_deployment(&test).await).await;
    let address = service["spec"]["clusterIP"].as_str().unwrap();
    let secret: Secret = serde_json::from_value(test.get("Secret", "mine-$CLASS-xds").await).unwrap();
    let file = |name: &str| secret.data.as_ref().unwrap()[name].0.clone();
    let anonymous = ClientTlsConfig::new()
        .domain_name("portico-control-plane-default.portico-system.svc")
        .ca_certificate(Certificate::from_pem(file("ca.crt")));
    let mine = anonymous.clone().identity(Identity::from_pem(file("tls.crt"), file("tls.key")));
    let (own, other) = (test.expand("$NS/mine"), test.expand("$NS/theirs"));

    assert_eq!(listeners(address, Some(mine.clone()), &own).await.unwrap().len(), 1);
    let refusal = listeners(address, Some(mine), &other).await.unwrap_err();
    assert_eq!(refusal.downcast_ref::<tonic::Status>().map(tonic::Status::code), Some(tonic::Code::PermissionDenied));
    listeners(address, Some(anonymous.clone()), &own).await.unwrap_err();
    listeners(address, None, &own).await.unwrap_err();

    let mut parameters = rcgen::CertificateParams::default();
    let name = test.expand("spiffe://portico.dev/ns/$NS/gateway/mine");
    parameters.subject_alt_names = vec![rcgen::SanType::URI(name.try_into().unwrap())];
    let key = rcgen::KeyPair::generate().unwrap();
    let self_signed = Identity::from_pem(parameters.self_signed(&key).unwrap().pem(), key.serialize_pem());
    listeners(address, Some(anonymous.identity(self_signed)), &own).await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_copied_certificate_gets_nothing_of_a_later_gateway_with_the_same_name() {
    let test = Test::start("successor").await;
    let (gateway, secret) = (test.expand("$NS/web"), test.expand("web-$CLASS-xds"));
    let client = async || {
        test.gateway("web", json!({})).await;
        test.wait_programmed("web").await;
        let files = files(&test, &secret).await;
        ClientTlsConfig::new()
            .domain_name("portico-control-plane-default.portico-system.svc")
            .ca_certificate(Certificate::from_pem(&files["ca.crt"].0))
            .identity(Identity::from_pem(&files["tls.crt"].0, &files["tls.key"].0))
    };
    let copied = client().await;
    let service = test.get("Service", &Installation::shared().control_plane_deployment(&test).await).await;
    let address = service["spec"]["clusterIP"].as_str().unwrap();
    assert_eq!(listeners(address, Some(copied.clone()), &gateway).await.unwrap().len(), 1);

    test.delete("Gateway", "web").await;
    test.wait_gone("Gateway", "web").await;
    test.wait_gone("Secret", &secret).await;
    let successor = client().await;

    assert_eq!(listeners(address, Some(successor), &gateway).await.unwrap().len(), 1);
    let refusal = listeners(address, Some(copied), &gateway).await.unwrap_err();
    assert_eq!(refusal.downcast_ref::<tonic::Status>().map(tonic::Status::code), Some(tonic::Code::PermissionDenied));
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_new_ca_reaches_running_proxies_without_a_restart_or_a_lost_request() {
    let (test, portico) = Test::start_with_own_portico("rotation").await;
    let address = test.serving_gateway("web", json!({})).await;
    let pod = test.generated("Pod", "web").await.remove(0);
    let pod = pod["metadata"]["name"].as_str().unwrap();
    let secrets = [test.expand("web-$CLASS-xds"), portico.control_plane_deployment(&test).await];
    let old = test.get("Secret", &secrets[0]).await["data"]["ca.crt"].take();
    let load = Load::start([url(&address, 80, "/moved")]);

    test.delete("Secret", &format!("{}/portico-xds-ca", portico.namespace)).await;
    for secret in &secrets {
        test.wait("Secret", secret, "the new CA", |secret| secret["data"]["ca.crt"] != old).await;
    }
    // A new control plane knows only the new CA, and the proxy has to connect to it.
    let stale = portico.pods(&test, "control-plane").await.remove(0);
    let stale = format!("{}/{}", portico.namespace, stale["metadata"]["name"].as_str().unwrap());
    test.delete("Pod", &stale).await;
    test.wait_gone("Pod", &stale).await;
    // Any change to a Pod makes the kubelet refresh its volumes, which it otherwise does once a minute.
    test.annotate("Pod", pod, "example.com/refresh", Some("now")).await;

    test.route("web", "web", "/moved", "app").await;
    wait_served(&url(&address, 80, "/"), "404").await;
    assert_eq!(test.get("Pod", pod).await["status"]["containerStatuses"][0]["restartCount"], 0);
    load.finish().await;
}

async fn files(test: &Test, secret: &str) -> BTreeMap<String, ByteString> {
    serde_json::from_value(test.get("Secret", secret).await["data"].take()).unwrap()
}

/// Signs each generation of the CA anew, oldest first, as if it had lived that many of its hundred days.
/// Fails if the operator has renamed the files meanwhile, as the patch would then add to them.
async fn age_authority(test: &Test, secret: &str, days: &[i64]) -> kube::Result<()> {
    let (mut stored, folder) = (test.get("Secret", secret).await, tempfile::tempdir().unwrap());
    let mut files: BTreeMap<String, ByteString> = serde_json::from_value(stored["data"].take()).unwrap();
    let names: Vec<String> = files.keys().filter_map(|name| name.strip_suffix(".crt")).map(str::to_owned).collect();
    assert_eq!(names.len(), days.len());
    for (name, lived) in names.iter().zip(days) {
        let [certificate, key] = ["crt", "key"].map(|ending| {
            let path = folder.path().join(ending);
            std::fs::write(&path, &files[&format!("{name}.{ending}")].0).unwrap();
            path.display().to_string()
        });
        let day = |day: i64| {
            (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * (day - lived))).strftime("%Y%m%d%H%M%SZ")
        };
        let command =
            format!("openssl x509 -in {certificate} -key {key} -not_before {} -not_after {}", day(0), day(100));
        files.insert(format!("{name}.crt"), ByteString(run(&command).await.unwrap().into_bytes()));
    }
    let version = &stored["metadata"]["resourceVersion"];
    test.try_patch("Secret", secret, json!({"metadata": {"resourceVersion": version}, "data": files})).await
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn an_ageing_ca_is_succeeded_without_a_restart_or_a_lost_request() {
    let (test, portico) = Test::start_with_own_portico("ageing").await;
    let address = test.serving_gateway("web", json!({})).await;
    let (proxy, plane) =
        (test.generated("Pod", "web").await.remove(0), portico.pods(&test, "control-plane").await.remove(0));
    let authority = format!("{}/portico-xds-ca", portico.namespace);
    let holders = [(test.expand("web-$CLASS-xds"), &proxy), (portico.control_plane_deployment(&test).await, &plane)];
    let first = [files(&test, &holders[0].0).await, files(&test, &holders[1].0).await];
    let load = Load::start([url(&address, 80, "/moved")]);

    // A successor joins the bundle, then it signs, then the first expires.
    for (ages, trusted, is_reissued) in [(&[70][..], 2, false), (&[95, 5], 2, true), (&[101, 11], 1, true)] {
        eventually("the CA to be aged", async || age_authority(&test, &authority, ages).await).await;
        for ((secret, pod), first) in holders.iter().zip(&first) {
            let stage = async || {
                let now = files(&test, secret).await;
                let bundle = String::from_utf8_lossy(&now["ca.crt"].0).matches("BEGIN CERTIFICATE").count();
                check((bundle, now["tls.crt"] != first["tls.crt"]), |it| *it == (trusted, is_reissued))
            };
            eventually(&format!("{secret} to follow a CA of {ages:?} days"), stage).await;
            test.annotate("Pod", &key(pod), "example.com/refresh", Some(&ages[0].to_string())).await;
        }
    }

    // Each old process meets a peer that has never known the first CA.
    test.configure_class(json!({"proxy": {"replicas": 2}})).await;
    test.wait("Deployment", &test.proxy_name("web"), "a second proxy", |it| it["status"]["readyReplicas"] == 2).await;
    let restarts =
        async |pod: &Value| test.get("Pod", &key(pod)).await["status"]["containerStatuses"][0]["restartCount"].take();
    assert_eq!(restarts(&plane).await, 0);
    test.delete("Pod", &key(&plane)).await;
    test.wait_gone("Pod", &key(&plane)).await;
    test.route("web", "web", "/moved", "app").await;
    wait_served(&url(&pod_ip(&proxy).unwrap().to_string(), 80, "/"), "404").await;
    assert_eq!(restarts(&proxy).await, 0);
    load.finish().await;
}
