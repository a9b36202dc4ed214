//! `portico check` on what in a cluster the operator decides.

use crate::support::*;

fn parameters(name: &str, spec: Value) -> Value {
    with(object("GatewayParameters", name, spec), "apiVersion", "portico.dev/v1")
}

/// The failures of a Gateway with `infrastructure`, in a class with these parameters.
fn failures(of_class: Value, infrastructure: Value, annotations: Value) -> String {
    let reference =
        json!({"group": "portico.dev", "kind": "GatewayParameters", "name": "class", "namespace": "default"});
    let class = json!({"controllerName": "portico.dev/gateway-controller", "parametersRef": reference});
    let mut gateway = plain_gateway();
    gateway["spec"]["infrastructure"] = infrastructure;
    gateway["metadata"]["annotations"] = annotations;
    let own = parameters("own", json!({"proxy": {"hostAccess": "HostNetwork"}}));
    let objects = [object("GatewayClass", "portico", class), parameters("class", of_class), own, gateway];
    let outcome = finish(portico().args(["check", "-o", "json", "-f", "-"]), documents(&objects));
    assert_eq!(outcome.code, i32::from(!outcome.stderr.is_empty()), "{outcome:?}");
    outcome.stderr
}

#[test]
fn a_gateway_that_the_operator_would_refuse_fails() {
    let own = json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    let (annotated, nothing) = (json!({"annotations": {"a": "b"}}), json!({}));
    for (of_class, infrastructure, cause) in [
        (json!({"allowedOverrides": {"annotations": []}}), annotated.clone(), "does not allow the key a"),
        (json!({"service": {"annotations": {"a": "c"}}}), annotated, "a would undo"),
        (json!({}), json!({"labels": {"portico.dev/x": "y"}}), "reserved for Portico"),
        (json!({}), own, "does not allow a Gateway to set proxy.hostAccess"),
        (json!({"proxy": {"statusPort": HTTP}}), json!({}), "a listener needs port"),
        (json!({"loadBalancer": {"platform": "Azure", "proxyProtocol": "Required"}}), json!({}), "no PROXY header"),
    ] {
        let failures = failures(of_class, infrastructure, nothing.clone());
        assert_contains(&failures, "Accepted=False (InvalidParameters)");
        assert_contains(&failures, cause);
    }
    let bogus = json!({"networking.istio.io/service-type": "Bogus"});
    assert_contains(&failures(json!({}), json!({}), bogus), "is not LoadBalancer, NodePort or ClusterIP");
}

#[test]
fn invalid_parameters_fail_their_class_and_its_gateways() {
    let failures = failures(json!({"service": {"sourceRanges": ["nowhere"]}}), json!({}), json!({}));
    assert_contains(&failures, "FAILED   GatewayClass portico");
    assert_contains(&failures, "FAILED   Gateway default/edge");
    assert_contains(&failures, "spec.service.sourceRanges");
}

#[test]
fn what_depends_on_a_platform_that_the_files_do_not_name_passes() {
    let of_class = json!({"loadBalancer": {"scope": "Internal", "proxyProtocol": "Required"}});
    assert_eq!(failures(of_class, json!({}), json!({})), "");
}
