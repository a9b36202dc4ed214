//! The Gateways that replace an ingress controller, and the output as a whole.

use super::*;

#[test]
fn routes_of_several_namespaces_share_a_gateway_and_keep_their_hostnames_to_themselves() {
    let mut blog = ingress("blog", "blog.example.com", &[]);
    blog["metadata"]["namespace"] = json!("blog");
    let conversion = convert([ingress("app", "shop.example.com", &[]), blog]);

    assert_eq!(kinds(&conversion), ["Namespace", "Gateway", "HTTPRoute", "HTTPRoute"]);
    assert_eq!(spec(&conversion, "HTTPRoute", "app")["parentRefs"][0]["namespace"], "gateways");
    let listeners = spec(&conversion, "Gateway", "nginx")["listeners"].as_array().unwrap();
    assert_eq!(listeners.len(), 2);
    for (listener, namespace) in listeners.iter().zip(["blog", "shop"]) {
        assert_eq!(listener["hostname"], format!("{namespace}.example.com"));
        let allowed = &listener["allowedRoutes"]["namespaces"]["selector"]["matchExpressions"][0];
        assert_eq!(allowed["values"], json!([namespace]));
    }
}

#[test]
fn listeners_beyond_the_limit_go_into_a_listener_set() {
    let conversion = convert((0..65).map(|n| ingress(&format!("app-{n:02}"), &format!("h{n}.example.com"), &[])));

    let gateway = spec(&conversion, "Gateway", "nginx");
    assert_eq!(gateway["listeners"].as_array().unwrap().len(), 64);
    assert_eq!(gateway["allowedListeners"], yaml("namespaces: {from: Same}"));
    assert_eq!(spec(&conversion, "ListenerSet", "nginx-1")["parentRef"], yaml("name: nginx"));
    let parents = yaml("[{kind: ListenerSet, name: nginx-1, sectionName: http.h64.example.com}]");
    assert_eq!(spec(&conversion, "HTTPRoute", "app-64")["parentRefs"], parents);
}

#[test]
fn the_order_of_the_input_and_repeats_in_it_change_nothing() {
    let (first, second) = (ingress("a", "a.example.com", &[]), ingress("b", "b.example.com", &[]));
    let shuffled = convert([second.clone(), first.clone(), second.clone()]);

    assert_eq!(shuffled.sources, 2);
    assert_eq!(shuffled.objects, convert([first, second]).objects);
}

#[test]
fn long_names_are_shortened_and_stay_distinct() {
    let conversion = convert(["a", "b"].map(|end| ingress(&format!("{}{end}", "x".repeat(250)), "example.com", &[])));

    let routes = conversion.objects.iter().filter(|object| object["kind"] == "HTTPRoute");
    let names: Vec<&str> = routes.map(|route| route["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(names.iter().map(|name| name.len()).collect::<Vec<_>>(), [230, 230]);
    assert_ne!(names[0], names[1]);
}
