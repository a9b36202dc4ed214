//! The names of several namespaces on one Gateway.

use super::*;

const ROUTE: &str = "/status/parents/0";
const LISTENER: &str = "/status/listeners/0";

/// The Gateway `shared`, which is open to the namespaces `$NS-shop` and `$NS-blog`.
async fn share(test: &Test) {
    for tenant in ["shop", "blog"] {
        test.defer(&format!("delete namespace $NS-{tenant} --wait=false"));
        test.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-{tenant}}}}}")).await;
    }
    let dns = json!({"routeHostnames": true, "listenerSetHostnames": true});
    let mut infrastructure = test.parameters("shared", json!({"dns": dns})).await;
    infrastructure["annotations"] = json!({ADDRESSES: "192.0.2.1"});
    let all = json!({"namespaces": {"from": "All"}});
    let listeners = json!([
        {"name": "any", "protocol": "HTTP", "port": 80, "allowedRoutes": all},
        {"name": "apps", "protocol": "HTTP", "port": 80, "hostname": "*.apps.$NS.example.com", "allowedRoutes": all},
    ]);
    test.gateway("shared", json!({"listeners": listeners, "infrastructure": infrastructure, "allowedListeners": all}))
        .await;
}

/// The HTTPRoute `name` of a tenant, with hostnames separated by commas.
async fn route(test: &Test, tenant: &str, name: &str, hostnames: &str) {
    test.apply(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: {name}, namespace: $NS-{tenant}}}
spec: {{parentRefs: [{{name: shared, namespace: $NS}}], hostnames: [{hostnames}]}}
"
    ))
    .await;
}

async fn listener_set(test: &Test, tenant: &str, hostname: &str) {
    test.apply(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {{name: set, namespace: $NS-{tenant}}}
spec:
  parentRef: {{name: shared, namespace: $NS}}
  listeners: [{{name: own, protocol: HTTP, port: 80, hostname: {hostname}}}]
"
    ))
    .await;
}

async fn exclude(test: &Test, kind: &str, name: &str, hostnames: &str) {
    test.annotate(kind, name, "portico.dev/dns-exclude", Some(&test.expand(hostnames))).await;
}

/// Waits until the Gateway has records for exactly these names, beside its wildcard.
async fn wait_names(test: &Test, wanted: &[&str]) {
    let mut wanted: Vec<String> = wanted.iter().map(|name| test.expand(&format!("{name}."))).collect();
    wanted.push(test.expand("*.apps.$NS.example.com."));
    wanted.sort();
    let names = async || {
        let records = test.list("DNSRecord", "").await;
        let mut names: Vec<_> = records.iter().map(|it| it["spec"]["dnsName"].as_str().unwrap().to_owned()).collect();
        names.sort();
        check(names, |names| *names == wanted)
    };
    eventually(&format!("records for {wanted:?}"), names).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_tenants_trouble_shows_on_its_own_object_and_not_on_the_gateway() {
    let test = start("trouble").await;
    let (taken, also_taken) = ("taken.$NS.example.com", "also.$NS.example.com");
    for name in [taken, also_taken] {
        nsupdate(&test.expand(&format!("update add {name} 30 A 198.51.100.1")));
    }
    share(&test).await;
    route(&test, "shop", "www", "shop.$NS.example.com").await;
    route(&test, "blog", "www", &format!("blog.$NS.example.com, {taken}")).await;
    route(&test, "blog", "long", &format!("{}.$NS.example.com", "a".repeat(64))).await;
    listener_set(&test, "blog", also_taken).await;

    test.wait_condition_at("HTTPRoute", "$NS-shop/www", ROUTE, "DNSReady=True/NoFailedZones").await;
    let failed = "DNSReady=False/FailedZones";
    let message = test.wait_message_at("HTTPRoute", "$NS-blog/www", ROUTE, failed, "DomainAlreadyInUse").await;
    assert!(message.contains(&test.expand(taken)), "{message}");
    let message = test.wait_condition_at("HTTPRoute", "$NS-blog/long", ROUTE, "DNSReady=False").await;
    assert!(message.contains("longer than 63"), "{message}");
    test.wait_condition_at("ListenerSet", "$NS-blog/set", LISTENER, failed).await;
    let is_ready_but_for_tenants = |it: &Value| {
        let ready = condition(&it["status"], "DNSReady");
        ready["status"] == "True" && ready["message"].to_string().contains("other namespaces that failed: 3")
    };
    test.wait("Gateway", "shared", "to be ready", is_ready_but_for_tenants).await;

    test.bind_zone(json!({"takeOver": [{"name": taken, "namespace": "$NS"}]})).await;
    test.wait_condition_at("HTTPRoute", "$NS-blog/www", ROUTE, "DNSReady=True").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_tenant_that_is_refused_a_name_says_nothing_of_the_owners_record() {
    let test = start("refused").await;
    let name = "pay.$NS.example.com";
    share(&test).await;
    let reserved = json!([{"hostname": test.expand(name), "namespaces": [test.expand("$NS-shop")]}]);
    test.patch("GatewayParameters", "shared", json!({"spec": {"hostnames": {"reserved": reserved}}})).await;
    listener_set(&test, "shop", name).await;
    test.wait_condition_at("ListenerSet", "$NS-shop/set", LISTENER, "DNSReady=True").await;

    listener_set(&test, "blog", name).await;
    test.wait_condition_at("ListenerSet", "$NS-blog/set", LISTENER, "Accepted=False/HostnameReserved").await;

    let refused = test.get("ListenerSet", "$NS-blog/set").await;
    assert!(condition(&refused["status"]["listeners"][0], "DNSReady").is_null(), "{refused}");

    // The route's other name is that of the Gateway's own listener, on which the Gateway reports.
    route(&test, "blog", "www", &format!("{name}, '*.apps.$NS.example.com'")).await;
    test.wait_condition_at("HTTPRoute", "$NS-blog/www", ROUTE, "Conflicted=True").await;
    let partly_refused = test.get("HTTPRoute", "$NS-blog/www").await;
    assert!(condition(&partly_refused["status"]["parents"][0], "DNSReady").is_null(), "{partly_refused}");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_hostname_is_left_out_of_dns_by_its_own_namespace_or_by_the_gateway() {
    let test = start("optout").await;
    let (shop, customer, set) = ("shop.$NS.example.com", "www.$NS.example.net", "set.$NS.example.com");
    share(&test).await;
    route(&test, "shop", "www", &format!("{shop}, {customer}")).await;
    listener_set(&test, "shop", set).await;
    test.wait_condition_at("HTTPRoute", "$NS-shop/www", ROUTE, "DNSReady=Unknown/UnmanagedDNS").await;

    // Its own name, which goes too, shows that the operator has read the annotation.
    let blog = "blog.$NS.example.com";
    route(&test, "blog", "www", &format!("{blog}, {shop}, '*.apps.$NS.example.com'")).await;
    wait_names(&test, &[shop, customer, set, blog]).await;
    exclude(&test, "HTTPRoute", "$NS-blog/www", &format!("{blog},{shop},{set},*.apps.$NS.example.com")).await;
    wait_names(&test, &[shop, customer, set]).await;

    exclude(&test, "HTTPRoute", "$NS-shop/www", customer).await;
    exclude(&test, "ListenerSet", "$NS-shop/set", set).await;
    wait_names(&test, &[shop]).await;
    test.wait_condition_at("HTTPRoute", "$NS-shop/www", ROUTE, "DNSReady=True").await;
    assert_eq!(test.lookup(set, "A"), NOTHING);

    exclude(&test, "Gateway", "shared", &format!("{shop} *.apps.$NS.example.com")).await;
    test.wait_no_records().await;
    test.wait_condition("Gateway", "shared", "DNSReady=True").await;
    let says_nothing = |it: &Value| condition(&it["status"]["listeners"][1], "DNSReady").is_null();
    test.wait("Gateway", "shared", "to say nothing of the listener's name", says_nothing).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn on_an_exclusive_gateway_a_name_is_published_for_the_namespace_that_holds_it() {
    let test = start("holder").await;
    let (shop, blog, new) = ("shop.$NS.example.com", "blog.$NS.example.com", "new.$NS.example.com");
    let names = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["$NS", "$NS-shop"]});
    test.bind_zone(json!({"allowedNamespaces": {"from": "Selector", "selector": {"matchExpressions": [names]}}})).await;
    test.wait_condition("DNSZone", "$NS", "Ready=True").await;
    share(&test).await;
    route(&test, "shop", "www", shop).await;
    route(&test, "blog", "www", blog).await;
    let wait_marker = async |name: &str, namespace: &str| {
        let marker = test.expand(&format!("namespace={namespace},name={name},"));
        let has_it = |lines: &Vec<String>| lines.iter().any(|line| line.contains(&marker));
        eventually(&marker, async || check(test.bind_records(), has_it)).await;
    };
    wait_marker(shop, "$NS").await;
    wait_marker(blog, "$NS").await;
    let uids = async || Vec::from_iter(test.list("DNSRecord", "").await.iter().map(|it| it["metadata"]["uid"].clone()));
    let before = uids().await;

    test.patch("GatewayParameters", "shared", json!({"spec": {"hostnames": {"ownership": "Exclusive"}}})).await;
    wait_marker(shop, "$NS-shop").await;
    assert_eq!(uids().await, before);

    // The zone does not allow blog, whose earlier name carries on.
    route(&test, "blog", "new", new).await;
    test.wait_message_at("HTTPRoute", "$NS-blog/new", ROUTE, "DNSReady=False", "leaves out namespace $NS-blog").await;
    assert_eq!(test.lookup(new, "A"), NOTHING);
    test.move_gateway("shared", "192.0.2.2").await;
    for name in [shop, blog] {
        test.wait_lookup(name, "A", &["192.0.2.2"]).await;
    }
    test.wait_condition("Gateway", "shared", "DNSReady=True").await;

    // A namespace that lists another's name can neither leave it out nor keep it in.
    let (under_wildcard, customer) = ("shop.apps.$NS.example.com", "www.$NS.example.net");
    route(&test, "shop", "www", &format!("{shop}, {under_wildcard}, {customer}")).await;
    wait_marker(under_wildcard, "$NS-shop").await;
    route(&test, "blog", "new", &format!("{new}, {shop}, {customer}")).await;
    exclude(&test, "HTTPRoute", "$NS-blog/new", &format!("{new}, {shop}")).await;
    exclude(&test, "HTTPRoute", "$NS-shop/www", customer).await;
    wait_names(&test, &[shop, blog, under_wildcard]).await;

    test.delete("Gateway", "shared").await;
    test.wait_no_records().await;
    assert_eq!(test.bind_records(), NOTHING);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_hand_written_record_cannot_speak_for_another_namespace() {
    let test = start("speak").await;
    test.apply(
        "
apiVersion: portico.dev/v1
kind: DNSRecord
metadata: {name: www}
spec: {dnsName: www.$NS.example.com, recordType: A, targets: [192.0.2.1], publishedFor: shop}
",
    )
    .await;
    assert!(test.wait_condition("DNSRecord", "www", "Published=False/InvalidRecord").await.contains("publishedFor"));
    assert_eq!(test.bind_records(), NOTHING);
}
