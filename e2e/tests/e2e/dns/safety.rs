//! The rules that keep a zone safe, as an administrator meets them.

use serde_json::json;

use super::*;

const WWW: &str = "www.$NS.example.com";

fn plan(test: &Test, options: &str) -> Result<String, String> {
    let command = "exec --namespace portico-system deployment/portico-operator -- /usr/local/bin/portico plan";
    kubectl(&test.expand(&format!("{command} {options}")), "")
}

async fn set_secret(test: &Test, data: &Value) {
    test.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tsig"}, "data": data}).to_string())
        .await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn wrong_credentials_are_named_heal_and_need_not_block_deletion() {
    let test = start("credentials").await;
    let right = test.get("Secret", "portico-system/example-com-tsig").await["data"].take();
    // "wrong" in Base64, twice over.
    let wrong = json!({"secret": "ZDNKdmJtYz0="});
    test.bind_zone(json!({"credentialsSecretRef": {"name": "tsig", "namespace": "$NS"}})).await;
    assert!(
        test.wait_condition("DNSZone", "$NS", "Ready=False/InvalidCredentials").await.contains("tsig does not exist")
    );

    set_secret(&test, &wrong).await;
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({})).await;
    let names_the_cause = |it: &Value| condition(&it["status"], "DNSReady").to_string().contains("the secret is wrong");
    test.wait("Gateway", "web", "to name the cause", names_the_cause).await;
    test.wait_record("web", "Published=False/ProviderError").await;
    assert!(plan(&test, "$NS").is_err());

    set_secret(&test, &right).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    test.wait_condition("DNSZone", "$NS", "Ready=True").await;

    set_secret(&test, &wrong).await;
    test.wait_condition("DNSZone", "$NS", "Ready=False/InvalidCredentials").await;
    test.wait_record("web", "Published=True").await;
    let record = test.record_of("web").await;
    test.delete("Gateway", "web").await;
    assert!(test.wait_condition("DNSRecord", &record, "Published=False/ProviderError").await.contains("Retain"));
    test.patch("DNSRecord", &record, json!({"spec": {"deletionPolicy": "Retain"}})).await;
    test.wait_no_records().await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.1"]);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_foreign_record_stays_until_the_zone_hands_it_over() {
    let test = start("foreign").await;
    nsupdate(&test.expand("update add www.$NS.example.com 30 A 198.51.100.1"));
    test.bind_zone(json!({})).await;
    test.dns_gateway("loser", &[WWW], "192.0.2.1", json!({})).await;
    assert!(test.wait_record("loser", "Published=False/DomainAlreadyInUse").await.contains("takeOver"));
    test.wait_event("$NS", "DomainAlreadyInUse").await;
    test.delete("Gateway", "loser").await;
    test.wait_no_records().await;
    assert_eq!(test.lookup(WWW, "A"), ["198.51.100.1"]);

    test.dns_gateway("first", &[WWW], "192.0.2.2", json!({})).await;
    test.wait_record("first", "Published=False/DomainAlreadyInUse").await;
    test.dns_gateway("second", &[WWW], "192.0.2.3", json!({})).await;
    test.bind_zone(json!({"takeOver": [{"name": WWW, "namespace": "$NS"}]})).await;
    test.wait_record("first", "Published=True").await;
    let names_the_winner = |it: &Value| condition(&it["status"], "DNSReady").to_string().contains("older DNSRecord");
    test.wait("Gateway", "second", "to name the winner", names_the_winner).await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.2"]);

    test.delete("Gateway", "first").await;
    test.wait_record("second", "Published=True").await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.3"]);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_tenant_needs_the_zones_consent_for_its_namespace_and_under_a_wildcard() {
    let test = start("tenant").await;
    nsupdate(&test.expand("update add *.$NS.example.com 30 A 198.51.100.1"));
    let selector = json!({"from": "Selector", "selector": {"matchLabels": {"dns": "$NS"}}});
    test.bind_zone(json!({"allowedNamespaces": selector})).await;
    test.wait_condition("DNSZone", "$NS", "Ready=True").await;
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({})).await;
    test.wait_record("web", "Published=False/NamespaceNotAllowed").await;

    test.patch("Namespace", "$NS", json!({"metadata": {"labels": {"dns": test.namespace}}})).await;
    test.wait_record("web", "Published=False/UnderForeignWildcard").await;
    assert_eq!(test.lookup(WWW, "A"), ["198.51.100.1"]);
    test.bind_zone(json!({"allowedNamespaces": selector, "wildcardPolicy": "Shared"})).await;
    test.wait_record("web", "Published=True").await;

    test.patch("Namespace", "$NS", json!({"metadata": {"labels": {"dns": null}}})).await;
    test.wait_record("web", "Published=False/NamespaceNotAllowed").await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.1"]);
    test.delete("Gateway", "web").await;
    test.wait_lookup(WWW, "A", &["198.51.100.1"]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_dry_run_plans_drift_is_repaired_and_a_retained_record_is_an_orphan() {
    let test = start("drift").await;
    test.bind_zone(json!({"dryRun": true})).await;
    // Until the operator knows this zone, the name would go to the shared one.
    test.wait_condition("DNSZone", "$NS", "Ready=True/DryRun").await;
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({"deletionPolicy": "Retain"})).await;
    let change = test.expand("create www.$NS.example.com A 192.0.2.1 (TTL 30)");
    assert!(test.wait_record("web", "Published=False/DryRun").await.contains(&change));
    test.wait("DNSZone", "$NS", "to list the change", |it| it["status"]["plannedChanges"] == json!([change])).await;
    assert_eq!(plan(&test, "$NS").unwrap(), test.expand(&format!("DNSZone $NS (example.com, dry run)\n  {change}\n")));
    assert!(plan(&test, "no-such-zone").unwrap_err().contains("no DNSZone no-such-zone"));
    assert_eq!(test.lookup(WWW, "A"), NOTHING);

    test.bind_zone(json!({})).await;
    test.wait_record("web", "Published=True").await;
    test.wait_condition("DNSZone", "$NS", "Ready=True/Ready").await;
    nsupdate(&test.expand("update delete www.$NS.example.com A\nupdate add www.$NS.example.com 30 A 198.51.100.1"));
    test.wait_lookup(WWW, "A", &["192.0.2.1"]).await;
    test.wait_event("default", "DriftRepaired").await;

    let leader = Installation::shared().leader(&test).await;
    let metrics = url(leader["status"]["podIP"].as_str().unwrap(), 8080, "/metrics");
    let count = async |series: &str| {
        let (page, series) = (page(&metrics).await.unwrap().1, test.expand(series));
        page.lines().find_map(|line| line.strip_prefix(&series)?.trim().parse::<u64>().ok()).unwrap()
    };
    assert_eq!(count("portico_dns_drift_repairs_total{zone=\"$NS\"}").await, 1);
    let (lists, writes) =
        ("portico_dns_calls_total{zone=\"$NS\",call=\"list\"}", "portico_dns_calls_total{zone=\"$NS\",call=\"write\"}");
    let written = async || (count(writes).await, test.get("DNSZone", "$NS").await, test.list("DNSRecord", "").await);
    let (before, lists_before) = (written().await, count(lists).await);
    eventually("three more drift checks", async || check(count(lists).await, |lists| *lists >= lists_before + 3)).await;
    assert_eq!(written().await, before);

    test.delete("Gateway", "web").await;
    test.wait_no_records().await;
    let orphans = json!([test.expand(WWW)]);
    test.wait("DNSZone", "$NS", "to report the orphan", |it| it["status"]["orphans"] == orphans).await;
    assert_eq!(
        serde_json::from_str::<Value>(&plan(&test, "$NS --output json").unwrap()).unwrap()[0]["orphans"],
        orphans
    );
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.1"]);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_api_refuses_what_could_never_work_and_status_names_the_rest() {
    let test = start("invalid").await;
    let object = |kind: &str, spec: Value| json!({"apiVersion": "portico.dev/v1", "kind": kind, "metadata": {"name": test.namespace}, "spec": spec});
    let zone = |provider: Value, allowed: Value| {
        object("DNSZone", json!({"domain": "example.org", "provider": provider, "allowedNamespaces": allowed}))
    };
    let record = |name: &str, record_type: &str, targets: Value| {
        object("DNSRecord", json!({"dnsName": test.expand(name), "recordType": record_type, "targets": targets}))
    };
    test.try_apply(&record(WWW, "A", json!(["2001:db8::1"]))).await.unwrap();
    for (invalid, cause) in [
        (zone(json!({}), json!({"from": "All"})), "at least 1 properties"),
        (zone(json!({"builtIn": {}, "externalDNS": {}}), json!({"from": "All"})), "at most 1"),
        (zone(json!({"builtIn": {}}), json!({"from": "Selector"})), "set selector"),
        (record(WWW, "CNAME", json!(["a.example.net", "b.example.net"])), "exactly one target"),
        (record("a.*.example.com", "A", json!(["192.0.2.1"])), "dnsName"),
        (record("other.$NS.example.com", "A", json!(["192.0.2.1"])), "immutable"),
    ] {
        let error = test.try_apply(&invalid).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(test.wait_condition("DNSRecord", "$NS", "Published=False/InvalidRecord").await.contains("2001:db8::1"));
    test.try_apply(&record(WWW, "AAAA", json!(["2001:DB8:0::1"]))).await.unwrap();
    test.wait_condition("DNSRecord", "$NS", "Published=True").await;
    assert_eq!(test.lookup(WWW, "AAAA"), ["2001:db8::1"]);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_private_copy_of_a_public_zone_is_refused() {
    let test = start("copy").await;
    test.bind_zone(json!({"visibility": "Private"})).await;
    let message = test.wait_condition("DNSZone", "$NS", "Ready=False/InvalidSettings").await;
    assert!(message.contains("own server or keyName"), "{message}");
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({"visibility": "Private"})).await;
    test.wait_record("web", "Published=False/ProviderError").await;
    assert_eq!(test.lookup(WWW, "A"), NOTHING);
    test.delete("DNSZone", "$NS").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_zone_from_a_newer_crd_is_left_as_it_is() {
    let test = Test::start_alone("zone-skew").await;
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": {"replicas": 0}}})).await;
    test.bind_zone(json!({})).await;
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;

    let edit_schema = |change: Value| format!("patch crd dnszones.portico.dev --type json --patch {}", json!([change]));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deniedName";
    kubectl(&edit_schema(json!({"op": "add", "path": field, "value": {"type": "string"}})), "").unwrap();
    test.defer(&edit_schema(json!({"op": "remove", "path": field})));
    let stored = async || {
        test.patch("DNSZone", "$NS", json!({"spec": {"deniedName": "www"}})).await;
        check(test.get("DNSZone", "$NS").await, |it| it["spec"]["deniedName"].is_string())
    };
    eventually("the API server to know the field", stored).await;
    let message = test.wait_condition("DNSZone", "$NS", "Ready=False/InvalidSettings").await;
    assert!(message.contains("spec.deniedName"), "{message}");

    test.move_gateway("web", "192.0.2.2").await;
    test.wait_record("web", "Published=False/ProviderError").await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.1"]);

    test.patch("DNSZone", "$NS", json!({"spec": {"deniedName": null}})).await;
    test.wait_lookup(WWW, "A", &["192.0.2.2"]).await;
}
