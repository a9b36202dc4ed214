//! Compression of responses. Each algorithm is a filter, and those of one request agree on which of them acts.

use envoy_types::pb::envoy::extensions::compression::{brotli, gzip, zstd};
use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::{Compressor, compressor};
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{CompressionAlgorithm, Rule};

use super::proto;
use crate::resources::filters::{ChainFilter, run, slot};

pub const ZSTD: ChainFilter = slot("portico.zstd", |rule, _| filter(rule, CompressionAlgorithm::Zstd));
pub const BROTLI: ChainFilter = slot("portico.brotli", |rule, _| filter(rule, CompressionAlgorithm::Brotli));
pub const GZIP: ChainFilter = slot("portico.gzip", |rule, _| filter(rule, CompressionAlgorithm::Gzip));

/// A range counts the bytes of the uncompressed body.
const PARTIAL_CONTENT: u32 = 206;

fn filter(rule: &Rule, algorithm: CompressionAlgorithm) -> Option<Any> {
    let spec = rule.policies()?.traffic.compression.as_ref().filter(|spec| spec.algorithms.contains(&algorithm))?;
    let library = match algorithm {
        CompressionAlgorithm::Gzip => proto::extension("gzip", gzip::compressor::v3::Gzip::default()),
        CompressionAlgorithm::Brotli => proto::extension("brotli", brotli::compressor::v3::Brotli::default()),
        CompressionAlgorithm::Zstd => proto::extension("zstd", zstd::compressor::v3::Zstd::default()),
    };
    let common =
        compressor::CommonDirectionConfig { min_content_length: proto::number(spec.min_bytes), ..Default::default() };
    run(Compressor {
        compressor_library: Some(library),
        response_direction_config: Some(compressor::ResponseDirectionConfig {
            common_config: Some(common),
            uncompressible_response_codes: vec![PARTIAL_CONTENT],
            ..Default::default()
        }),
        ..Default::default()
    })
}
