//! External processing, Lua and Wasm.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HeaderValueOption};
use envoy_types::pb::envoy::service::ext_proc::v3 as processing;
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use futures::StreamExt;
use futures::stream::BoxStream;

use self::processing::external_processor_server::{ExternalProcessor, ExternalProcessorServer};
use self::processing::{
    ProcessingRequest, ProcessingResponse, processing_request::Request, processing_response::Response,
};
use super::*;

async fn start(objects: &[Value]) -> Run {
    let mut run = Run::spawn(objects, own_address(), &["--extensions", "{routeExtensions: true}"]);
    run.wait_for("Serving").await;
    run
}

#[tokio::test]
async fn users_code_is_refused_until_extension_is_enabled() {
    let objects =
        [site("TrafficPolicy", &[("script", json!({"lua": {"inline": "-- nothing"}}))]), backend("app").await];

    assert_contains(&verdict(&check(&objects), "script", "Accepted"), "False/Disabled: spec.lua");
    let run = Run::start(&objects).await;
    for host in HOSTS {
        assert_eq!(
            [run.get(host, "/script").await.answer(), run.get(host, "/").await.answer()],
            ["500", "app"],
            "{host}"
        );
    }
}

#[tokio::test]
async fn lua_runs_and_a_broken_script_fails_only_its_own_requests() {
    let script = r#"
        function envoy_on_request(handle)
          if handle:headers():get("x-refuse") then handle:respond({[":status"] = "403"}, "") end
          handle:headers():add("x-lua", "a\"]]\\ é")
        end
        function envoy_on_response(handle) handle:headers():add("x-lua", "back") end"#;
    let policies = [
        ("good", json!({"lua": {"valueRef": {"name": "script"}}})),
        ("syntax", json!({"lua": {"inline": "function ("}})),
        ("crash", json!({"lua": {"inline": "function envoy_on_request(handle) error('no') end"}})),
    ];
    let script = config_map("script", "data", json!({"lua": script}));
    let run = start(&[site("TrafficPolicy", &policies), script, backend("app").await]).await;

    for host in HOSTS {
        let reply = run.get(host, "/good").await;
        assert_eq!(
            (&reply.seen["headers"]["x-lua"], reply.header("x-lua")),
            (&json!("a\"]]\\ é"), "back".into()),
            "{host}"
        );
        assert_eq!(run.send(request(host, "/good").header("x-refuse", "1")).await.answer(), "403", "{host}");
        for (path, expected) in [("/syntax", "500"), ("/crash", "500"), ("/", "app")] {
            assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
        }
    }
}

/// Refuses requests with `x-refuse`, and marks all other requests and responses. It puts the body of a request in
/// capitals, and moves that of a response one letter on.
struct Marker;

fn mark(message: ProcessingRequest) -> ProcessingResponse {
    let header = Some(HeaderValue { key: "x-marked".into(), raw_value: "yes".into(), ..Default::default() });
    let set_headers = vec![HeaderValueOption { header, ..Default::default() }];
    let header_mutation = Some(processing::HeaderMutation { set_headers, ..Default::default() });
    let marked = processing::HeadersResponse {
        response: Some(processing::CommonResponse { header_mutation, ..Default::default() }),
    };
    let response = match message.request.unwrap() {
        Request::RequestHeaders(request) => {
            let is_refused = |header: &HeaderValue| header.key == "x-refuse" || header.key.starts_with("x-portico");
            match request.headers.unwrap().headers.iter().any(is_refused) {
                true => Response::ImmediateResponse(processing::ImmediateResponse {
                    status: Some(HttpStatus { code: 403 }),
                    ..Default::default()
                }),
                false => Response::RequestHeaders(marked),
            }
        }
        Request::RequestBody(chunk) => Response::RequestBody(change(chunk.body.to_ascii_uppercase())),
        Request::ResponseBody(chunk) => Response::ResponseBody(change(chunk.body.iter().map(|it| it + 1).collect())),
        _ => Response::ResponseHeaders(marked),
    };
    ProcessingResponse { response: Some(response), ..Default::default() }
}

fn change(body: Vec<u8>) -> processing::BodyResponse {
    let mutation = Some(processing::body_mutation::Mutation::Body(body));
    let body_mutation = Some(processing::BodyMutation { mutation });
    processing::BodyResponse { response: Some(processing::CommonResponse { body_mutation, ..Default::default() }) }
}

#[tonic::async_trait]
impl ExternalProcessor for Marker {
    type ProcessStream = BoxStream<'static, tonic::Result<ProcessingResponse>>;

    async fn process(
        &self,
        request: tonic::Request<tonic::Streaming<ProcessingRequest>>,
    ) -> tonic::Result<tonic::Response<Self::ProcessStream>> {
        Ok(request.into_inner().map(|message| message.map(mark)).boxed().into())
    }
}

#[tokio::test]
async fn an_external_processor_changes_and_refuses_requests() {
    let marker = tonic::service::Routes::new(ExternalProcessorServer::new(Marker)).into_axum_router();
    let servers =
        list([local_service("marker", serve(marker).await), service("down", json!({"ports": [{"port": 80}]}))]);
    let server = |name| json!({"backendRef": {"name": name, "port": 80}, "timeout": "30s"});
    let policies = [
        ("both", server("marker")),
        ("request", with(server("marker"), "response", "Nothing")),
        ("closed", server("down")),
        ("open", with(server("down"), "failureMode", "Allow")),
    ];
    let policies = policies.map(|(name, spec)| (name, json!({"externalProcessing": spec})));
    let run = start(&[site("TrafficPolicy", &policies), servers, backend("app").await]).await;

    for host in HOSTS {
        for (path, response_mark) in [("/both", "yes"), ("/request", "")] {
            let reply = run.get(host, path).await;
            assert_eq!(
                (&reply.seen["headers"]["x-marked"], reply.header("x-marked")),
                (&json!("yes"), response_mark.into()),
                "{host}{path}"
            );
        }
        assert_eq!(run.send(request(host, "/both").header("x-refuse", "1")).await.answer(), "403", "{host}");
        assert_eq!(
            [run.get(host, "/closed").await.answer(), run.get(host, "/open").await.answer()],
            ["500", "app"],
            "{host}"
        );
    }
}

#[tokio::test]
async fn an_external_processor_changes_bodies_whole_or_in_pieces() {
    let marker = tonic::service::Routes::new(ExternalProcessorServer::new(Marker)).into_axum_router();
    let mirror = axum::Router::new().fallback(async |body: String| body);
    let servers = list([local_service("marker", serve(marker).await), local_service("app", serve(mirror).await)]);
    let cases = [
        ("buffered", "BufferedBody", "BufferedBody", "IBM"),
        ("streamed", "StreamedBody", "StreamedBody", "IBM"),
        ("inward", "StreamedBody", "Headers", "HAL"),
        ("outward", "Headers", "BufferedBody", "ibm"),
    ];
    let policies = cases.map(|(name, request, response, _)| {
        let server = json!({"name": "marker", "port": 80});
        let spec = json!({"backendRef": server, "timeout": "30s", "request": request, "response": response});
        (name, json!({"externalProcessing": spec}))
    });
    let run = start(&[site("TrafficPolicy", &policies), servers]).await;

    for host in HOSTS {
        for (name, .., expected) in cases {
            let post =
                format!("POST /{name} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\ncontent-length: 3\r\n\r\nhal");
            let response = exchange(TcpStream::connect(run.port(HTTP)).await.unwrap(), &post).await;
            assert_contains(&response, &format!("\r\n{expected}"));
        }
    }
}

/// A Proxy-Wasm module that adds the header `x-wasm` to a request without a body, and crashes on any other.
fn module() -> Vec<u8> {
    const I32: u8 = 0x7f;
    let sized = |bytes: &[u8]| [&[u8::try_from(bytes.len()).unwrap()], bytes].concat();
    let section = |id: u8, items: &[Vec<u8>]| {
        [vec![id], sized(&[vec![u8::try_from(items.len()).unwrap()], items.concat()].concat())].concat()
    };
    let signature =
        |parameters, results| [vec![0x60], sized(&vec![I32; parameters]), sized(&vec![I32; results])].concat();
    let export = |name: &str, kind: u8, index: u8| [sized(name.as_bytes()), vec![kind, index]].concat();
    let body = |code: &[u8]| sized(&[&[0], code, &[0x0b]].concat());
    let crash_unless_ended = [0x20, 2, 0x45, 0x04, 0x40, 0x00, 0x0b];
    // Arguments: the request's headers; the name at 0 and its length; the value at 6 and its length.
    let add_header = [0x41, 0, 0x41, 0, 0x41, 6, 0x41, 6, 0x41, 3, 0x10, 0];
    [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, &[signature(5, 1), signature(0, 0), signature(1, 1), signature(2, 0), signature(3, 1)]),
        section(2, &[[sized(b"env"), sized(b"proxy_add_header_map_value"), vec![0, 0]].concat()]),
        section(3, &[vec![1], vec![2], vec![3], vec![4]]),
        section(5, &[vec![0, 1]]),
        section(
            7,
            &[
                export("memory", 2, 0),
                export("proxy_abi_version_0_2_1", 0, 1),
                export("malloc", 0, 2),
                export("proxy_on_context_create", 0, 3),
                export("proxy_on_request_headers", 0, 4),
            ],
        ),
        section(10, &[body(&[]), body(&[0x41, 32]), body(&[]), body(&[&crash_unless_ended[..], &add_header].concat())]),
        section(11, &[[vec![0, 0x41, 0, 0x0b], sized(b"x-wasmran")].concat()]),
    ]
    .concat()
}

#[tokio::test]
async fn a_wasm_plugin_runs_and_fails_closed() {
    let module = config_map("module", "binaryData", json!({"plugin.wasm": STANDARD.encode(module())}));
    let policies = [("plugin", json!({"wasm": {"moduleRef": {"name": "module"}, "configuration": "{}"}}))];
    let run = start(&[site("TrafficPolicy", &policies), module, backend("app").await]).await;

    for host in HOSTS {
        assert_eq!(run.get(host, "/plugin").await.seen["headers"]["x-wasm"], "ran", "{host}");
        assert_eq!(run.get(host, "/").await.seen["headers"]["x-wasm"], Value::Null, "{host}");
    }
    let post = "POST /plugin HTTP/1.1\r\nhost: exact.test\r\nconnection: close\r\ncontent-length: 1\r\n\r\n1";
    assert_contains(&exchange(TcpStream::connect(run.port(HTTP)).await.unwrap(), post).await, "HTTP/1.1 503");
}
