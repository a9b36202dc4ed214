//! Access logs, tracing and the admin endpoint.

use std::collections::BTreeMap;

use axum::response::IntoResponse;
use bytes::Bytes;
use envoy_types::pb::opentelemetry::proto::common::v1::{KeyValue, any_value};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const RULE: &str = "httproute/default/app/rule/0";

fn parameters(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "portico.dev/v1", "kind": "GatewayParameters", "metadata": {"name": name}, "spec": spec})
}

fn reference(name: &str) -> Value {
    json!({"group": "portico.dev", "kind": "GatewayParameters", "name": name})
}

/// The plain Gateway with parameters of its own.
fn observed_gateway(telemetry: Value) -> Value {
    let mut gateway = plain_gateway();
    gateway["spec"]["infrastructure"] = json!({"parametersRef": reference("own")});
    list([gateway, parameters("own", json!({"telemetry": telemetry}))])
}

async fn app() -> Value {
    list([backend("app").await, route("app", &["a.test"], [rule("/", "app")])])
}

async fn log_line(run: &mut Run, holding: &str) -> String {
    run.wait_for(holding).await.lines().last().unwrap().to_owned()
}

#[tokio::test]
async fn requests_and_connections_are_logged_by_default_with_route_and_flags() {
    let tcp = json!({"name": "tcp", "port": 28000, "protocol": "TCP"});
    let forward = json!({"parentRefs": [{"name": GATEWAY}], "rules": [{"backendRefs": [{"name": "app", "port": 80}]}]});
    let objects = [gateway([http_listener("http", None), tcp]), app().await, object("TCPRoute", "raw", forward)];
    let mut run = Run::start(&objects).await;

    run.send(request("a.test", "/served?key=secret").header("user-agent", "a b %PROTOCOL%")).await;
    let line = log_line(&mut run, "/served").await;
    assert_contains(&line, &format!(" GET a.test /served HTTP/1.1 200 - via_upstream {RULE} 127.0.0.1:"));
    assert!(line.ends_with(r#" "a b %PROTOCOL%""#) && !line.contains("secret"), "{line}");

    run.get("b.test", "/lost").await;
    assert_contains(&log_line(&mut run, "/lost").await, " 404 NR route_not_found ");

    let mut stream = tokio::net::TcpStream::connect(run.port(28000)).await.unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_end(&mut Vec::new()).await.unwrap();
    drop(stream);
    assert_contains(&log_line(&mut run, " TCP ").await, " tcproute/default/raw/rule/0 127.0.0.1:");
}

#[tokio::test]
async fn an_edit_turns_the_log_into_json_with_chosen_headers() {
    let app = app().await;
    let mut run = Run::start(&[plain_gateway(), app.clone()]).await;
    let log = json!({"format": "JSON", "requestHeaders": ["X-Tenant"], "responseHeaders": ["x-from-backend"]});
    run.apply(&[observed_gateway(json!({"accessLog": log})), app]).await;

    run.send(request("a.test", "/json").header("x-tenant", r#"a "b" \c"#)).await;

    let record: Value = serde_json::from_str(&log_line(&mut run, "/json").await).unwrap();
    let wanted = json!({
        "route_name": RULE, "response_code": 200, "response_flags": "-",
        "request_header.x-tenant": r#"a "b" \c"#, "response_header.x-from-backend": "1",
    });
    wanted.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&record[name], value, "{record}"));
}

#[test]
fn the_class_decides_what_a_gateway_may_change() {
    let listeners = |allowed: Value, own: Value| {
        let telemetry = json!({"accessLog": {"format": "JSON"}});
        let of_class = parameters("class", json!({"telemetry": telemetry, "allowedOverrides": {"fields": allowed}}));
        let to_parameters = with(reference("class"), "namespace", "default");
        let class = json!({"controllerName": "portico.dev/gateway-controller", "parametersRef": to_parameters});
        let objects = [object("GatewayClass", "portico", class), of_class, observed_gateway(own)];
        finish(portico().args(["translate", "-f", "-"]), documents(&objects)).stdout
    };
    let off = json!({"accessLog": {"stdout": false}});

    assert_contains(&listeners(Value::Null, json!({})), "json_format");
    assert_contains(&listeners(json!(["proxy.*"]), off.clone()), "json_format");
    let silent = listeners(Value::Null, off);
    assert!(silent.contains("HttpConnectionManager") && !silent.contains("access_log"), "{silent}");
}

#[test]
fn settings_that_envoy_would_misread_are_refused_by_name() {
    let tracing =
        |field: &str, value: Value| json!({"tracing": with(json!({"openTelemetry": {"host": "c"}}), field, value)});
    for (telemetry, field) in [
        (json!({"accessLog": {"requestHeaders": ["a)%%ENVIRONMENT(HOME"]}}), "accessLog.requestHeaders"),
        (json!({"accessLog": {"openTelemetry": {"host": "http://c"}}}), "accessLog.openTelemetry.host"),
        (tracing("samplingPercent", json!(101)), "tracing.samplingPercent"),
        (tracing("attributes", json!({"team": ""})), "tracing.attributes"),
    ] {
        let outcome = finish(portico().args(["check", "-f", "-"]), documents(&[observed_gateway(telemetry)]));
        assert_eq!(outcome.code, 1, "{outcome:?}");
        assert_contains(&outcome.stdout, &format!("spec.telemetry.{field}"));
    }
}

/// The embedded messages that a path of field numbers leads to.
fn descend<'a>(mut message: &'a [u8], path: &[u32]) -> Vec<&'a [u8]> {
    let Some((wanted, deeper)) = path.split_first() else { return vec![message] };
    let mut found = Vec::new();
    while !message.is_empty() {
        match decode_key(&mut message).unwrap() {
            (number, WireType::LengthDelimited) if number == *wanted => {
                let length = decode_varint(&mut message).unwrap() as usize;
                found.extend(descend(&message[..length], deeper));
                message = &message[length..];
            }
            (number, kind) => skip_field(kind, number, &mut message, DecodeContext::default()).unwrap(),
        }
    }
    found
}

/// An OTLP receiver. It keeps each log record or span as its attributes and those of its resource.
async fn collector(received: &Log) -> Value {
    let export = |signal: &'static str, attributes_field: u32| {
        let received = received.clone();
        axum::routing::post(async move |frame: Bytes| {
            for resource in descend(&frame[5..], &[1]) {
                for record in descend(resource, &[2, 2]) {
                    let mut seen = BTreeMap::from([("signal".to_owned(), signal.to_owned())]);
                    for pair in descend(resource, &[1, 1]).into_iter().chain(descend(record, &[attributes_field])) {
                        let KeyValue { key, value, .. } = KeyValue::decode(pair).unwrap();
                        if let Some(any_value::Value::StringValue(text)) = value.and_then(|value| value.value) {
                            seen.insert(key, text);
                        }
                    }
                    received.push(json!(seen));
                }
            }
            [("content-type", "application/grpc"), ("grpc-status", "0")].into_response()
        })
    };
    let app = axum::Router::new()
        .route("/opentelemetry.proto.collector.logs.v1.LogsService/Export", export("log", 6))
        .route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", export("span", 9));
    json!({"host": "127.0.0.1", "port": serve(app).await})
}

async fn first(received: &Log, signal: &str) -> Value {
    let find = || received.all().into_iter().find(|seen| seen["signal"] == signal);
    eventually(&format!("a {signal} arrives"), async || find().is_some()).await;
    find().unwrap()
}

#[tokio::test]
async fn logs_and_spans_reach_a_collector_without_the_query() {
    let received = Log::default();
    let collector = collector(&received).await;
    let tracing = json!({"openTelemetry": collector, "samplingPercent": 100, "attributes": {"team": "%PROTOCOL%"}});
    let telemetry = json!({"accessLog": {"openTelemetry": collector}, "tracing": tracing});
    let run = Run::start(&[observed_gateway(telemetry), app().await]).await;

    // Envoy exports spans five at a time, or else after some seconds.
    for _ in 0..20 {
        run.get("a.test", "/traced?key=secret").await;
    }

    let (log, span) = (first(&received, "log").await, first(&received, "span").await);
    assert_eq!([&log["route_name"], &log["path"], &log["cluster_name"]], [RULE, "/traced", "default/edge"]);
    assert_eq!([&span["portico.route"], &span["service.name"], &span["team"]], [RULE, "edge.default", "%PROTOCOL%"]);
    assert_eq!(span["http.url"], "http://a.test/traced");
    assert!(!json!(received.all()).to_string().contains("secret"));
}

#[tokio::test]
async fn the_sampling_rate_decides_unless_the_caller_has() {
    let (collector, app) = (collector(&Log::default()).await, app().await);
    let objects = |percent: u32| {
        [observed_gateway(json!({"tracing": {"openTelemetry": collector, "samplingPercent": percent}})), app.clone()]
    };
    let sampled = async |run: &Run, header: (&str, &str)| {
        let reply = run.send(request("a.test", "/").header(header.0, header.1)).await;
        reply.seen["headers"]["traceparent"].as_str().unwrap().ends_with("-01")
    };
    let mut run = Run::start(&objects(0)).await;

    assert!(!sampled(&run, ("x-client-trace-id", "forced")).await);
    assert!(sampled(&run, ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")).await);
    run.apply(&objects(100)).await;
    assert!(sampled(&run, ("x-other", "1")).await);
}

#[tokio::test]
async fn the_admin_endpoint_shows_model_resources_and_versions_but_no_key() {
    let (chain, key) = Pki::new().usual_leaf("site");
    let listeners = [http_listener("http", None), https_listener("https", "example.com", "site")];
    let address = own_address();
    let admin = std::net::SocketAddr::from((address, 29002));
    let objects = [gateway(listeners), tls_secret("site", chain, &key), app().await];
    let mut run = Run::spawn(&objects, address, &["--admin", &admin.to_string()]);
    run.wait_for("Serving").await;
    let get = async |host, path| Connection::plain(admin).await.send(request(host, path)).await;

    let model = get("localhost", "/model/default/edge").await.seen;
    assert_eq!(model["tables"][format!("{HTTP}/a.test")][0]["rule"], RULE);
    let xds = get("localhost", "/xds/default/edge").await.seen;
    assert_eq!(xds["secrets"][0]["tls_certificate"]["private_key"]["inline_string"], "[redacted]");
    assert!(!format!("{model}{xds}").contains(key.lines().nth(1).unwrap()));
    let (gateways, proxies) = (get("[::1]:1", "/gateways").await.seen, get("127.0.0.1", "/proxies").await.seen);
    assert_eq!([&proxies[0]["acknowledgedVersion"], &proxies[0]["inSync"]], [&gateways[0]["version"], &json!(true)]);

    assert_eq!(get("localhost", "/xds/default/other").await.status, 404);
    assert_eq!(get("rebound.example", "/gateways").await.status, 403);
    let exposed = finish(portico().args(["run", "-f", "-", "--admin", "0.0.0.0:29002"]), "");
    assert_contains(&exposed.stderr, "expected a loopback address");
}
