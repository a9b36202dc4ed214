//! External processing.

use std::time::Duration;

use envoy_types::pb::envoy::extensions::filters::http::ext_proc::v3::processing_mode::{BodySendMode, HeaderSendMode};
use envoy_types::pb::envoy::extensions::filters::http::ext_proc::v3::{
    ExternalProcessor, HeaderForwardingRules, ProcessingMode, external_processor::RouteCacheAction,
};
use portico_routing::model::{ExternalProcessing, ProcessedPart};

use super::proto;
use crate::resources::filters::external_auth::{grpc_service, private_headers};
use crate::resources::filters::{ChainFilter, run, slot};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);

pub const FILTER: ChainFilter =
    slot("portico.external_processing", |rule, _| run(filter(rule.policies()?.traffic.external_processing.as_ref()?)));

fn filter(spec: &ExternalProcessing) -> ExternalProcessor {
    let [(request_header_mode, request_body_mode), (response_header_mode, response_body_mode)] =
        [spec.request, spec.response].map(modes);
    ExternalProcessor {
        grpc_service: Some(grpc_service(&spec.cluster, &spec.authority)),
        failure_mode_allow: spec.fails_open,
        processing_mode: Some(ProcessingMode {
            request_header_mode,
            request_body_mode,
            response_header_mode,
            response_body_mode,
            ..Default::default()
        }),
        message_timeout: proto::duration(spec.timeout.unwrap_or(DEFAULT_TIMEOUT)),
        forward_rules: Some(HeaderForwardingRules { disallowed_headers: private_headers(), ..Default::default() }),
        // Another route's policies have not seen the request.
        route_cache_action: RouteCacheAction::Retain.into(),
        ..Default::default()
    }
}

fn modes(part: ProcessedPart) -> (i32, i32) {
    let (headers, body) = match part {
        ProcessedPart::Nothing => (HeaderSendMode::Skip, BodySendMode::None),
        ProcessedPart::Headers => (HeaderSendMode::Send, BodySendMode::None),
        ProcessedPart::BufferedBody => (HeaderSendMode::Send, BodySendMode::Buffered),
        ProcessedPart::StreamedBody => (HeaderSendMode::Send, BodySendMode::Streamed),
    };
    (headers.into(), body.into())
}
