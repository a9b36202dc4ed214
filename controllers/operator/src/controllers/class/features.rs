//! Which of Portico's features the installed Gateway API CRDs can express.

use serde_json::Value;

/// What a feature needs of its kind's schema. A path steps through lists without naming them.
enum Needs {
    Kind,
    Field(&'static str),
    Optional(&'static str, &'static str),
    Choice(&'static str, &'static str),
}
use Needs::{Choice, Field, Kind, Optional};

const REDIRECT_CODE: &str = "spec.rules.filters.requestRedirect.statusCode";

const FEATURES: &[(&str, &[(&str, Needs)])] = &[
    (
        "backendtlspolicies",
        &[("BackendTLSPolicy", Kind), ("BackendTLSPolicySANValidation", Field("spec.validation.subjectAltNames"))],
    ),
    (
        "gateways",
        &[
            ("Gateway", Kind),
            ("GatewayAddressEmpty", Optional("spec.addresses", "value")),
            ("GatewayBackendClientCertificate", Field("spec.tls.backend")),
            ("GatewayFrontendClientCertificateValidation", Field("spec.tls.frontend")),
            ("GatewayFrontendClientCertificateValidationInsecureFallback", Field("spec.tls.frontend")),
            ("GatewayHTTPListenerIsolation", Kind),
            ("GatewayHTTPSListenerDetectMisdirectedRequests", Kind),
            ("GatewayInfrastructure", Field("spec.infrastructure")),
            ("GatewayPort8080", Kind),
            ("GatewayStaticAddresses", Kind),
        ],
    ),
    ("grpcroutes", &[("GRPCRoute", Kind), ("GRPCRouteNamedRouteRule", Field("spec.rules.name"))]),
    (
        "httproutes",
        &[
            ("HTTPRoute", Kind),
            ("HTTPRoute303RedirectStatusCode", Choice(REDIRECT_CODE, "303")),
            ("HTTPRoute307RedirectStatusCode", Choice(REDIRECT_CODE, "307")),
            ("HTTPRoute308RedirectStatusCode", Choice(REDIRECT_CODE, "308")),
            ("HTTPRouteBackendProtocolH2C", Kind),
            ("HTTPRouteBackendProtocolWebSocket", Kind),
            ("HTTPRouteBackendRequestHeaderModification", Kind),
            ("HTTPRouteBackendTimeout", Field("spec.rules.timeouts")),
            ("HTTPRouteCORS", Field("spec.rules.filters.cors")),
            ("HTTPRouteDestinationPortMatching", Field("spec.parentRefs.port")),
            ("HTTPRouteHostRewrite", Kind),
            ("HTTPRouteMethodMatching", Kind),
            ("HTTPRouteNamedRouteRule", Field("spec.rules.name")),
            ("HTTPRouteParentRefPort", Field("spec.parentRefs.port")),
            ("HTTPRoutePathRedirect", Kind),
            ("HTTPRoutePathRewrite", Kind),
            ("HTTPRoutePortRedirect", Kind),
            ("HTTPRouteQueryParamMatching", Kind),
            ("HTTPRouteRequestMirror", Kind),
            ("HTTPRouteRequestMultipleMirrors", Kind),
            ("HTTPRouteRequestPercentageMirror", Field("spec.rules.filters.requestMirror.percent")),
            ("HTTPRouteRequestTimeout", Field("spec.rules.timeouts")),
            ("HTTPRouteResponseHeaderModification", Kind),
            ("HTTPRouteRetry", Field("spec.rules.retry")),
            ("HTTPRouteRetryBackendTimeout", Field("spec.rules.retry")),
            ("HTTPRouteRetryConnectionError", Field("spec.rules.retry")),
            ("HTTPRouteSchemeRedirect", Kind),
        ],
    ),
    ("listenersets", &[("ListenerSet", Kind)]),
    ("referencegrants", &[("ReferenceGrant", Kind)]),
    ("tcproutes", &[("TCPRoute", Kind)]),
    ("tlsroutes", &[("TLSRoute", Kind), ("TLSRouteModeMixed", Kind), ("TLSRouteModeTerminate", Kind)]),
    ("udproutes", &[("UDPRoute", Kind)]),
];

/// The features that one CRD brings.
pub fn of(crd: &Value) -> Vec<&'static str> {
    let Some(schema) = schema(crd) else { return Vec::new() };
    let met = |needs: &Needs| match *needs {
        Kind => true,
        Field(path) => field(schema, path).is_some(),
        Optional(path, name) => field(schema, path).is_some_and(|parent| !lists(&parent["required"], name)),
        Choice(path, choice) => field(schema, path).is_some_and(|field| lists(&field["enum"], choice)),
    };
    let candidates = FEATURES.iter().filter(|(plural, _)| crd["spec"]["names"]["plural"] == *plural);
    candidates.flat_map(|(_, features)| *features).filter(|(_, needs)| met(needs)).map(|(name, _)| *name).collect()
}

/// Whether this is the CRD of GatewayClass, and recent enough to have a list of named features in its status.
pub fn has_feature_list(crd: &Value) -> bool {
    schema(crd).and_then(|schema| field(schema, "status.supportedFeatures.name")).is_some()
}

fn schema(crd: &Value) -> Option<&Value> {
    let served = crd["spec"]["versions"].as_array()?.iter().filter(|version| version["served"] == true);
    served.max_by_key(|version| version["storage"] == true).map(|version| &version["schema"]["openAPIV3Schema"])
}

fn field<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(schema, |parent, name| {
        let child = parent["properties"].get(name)?;
        Some(child.get("items").unwrap_or(child))
    })
}

fn lists(list: &Value, wanted: &str) -> bool {
    list.as_array().into_iter().flatten().any(|item| item.to_string().trim_matches('"') == wanted)
}
