//! ClientPolicy.

use std::collections::HashSet;

use portico_crds::policy::{self as spec, ClientPolicySpec};

use super::feature;
use super::values::{self, limit, list, number};
use crate::compile::text;
use crate::model::{
    ClientFeature, ClientFeatures, ClientTimeouts, ForwardedFor, HeaderHandling, Http2Settings, PathHandling,
    TlsSettings, TlsVersion,
};
use crate::status::Problem;

const YEAR_SECONDS: u32 = 365 * 24 * 3600;

const CURVES: [&str; 5] = ["X25519MLKEM768", "X25519", "P-256", "P-384", "P-521"];

pub fn compile(spec: &ClientPolicySpec) -> Result<ClientFeatures, Problem> {
    let ClientPolicySpec {
        target_refs: _,
        locked: _,
        disable: _,
        proxy_protocol,
        forwarded_for,
        tls,
        hsts,
        http2,
        http3,
        max_connections,
        timeouts,
        paths,
        headers,
    } = spec;
    Ok(ClientFeatures {
        proxy_protocol: proxy_protocol.map(Into::into),
        forwarded_for: feature(forwarded_for, ClientFeature::ForwardedFor, self::forwarded_for)?,
        tls: feature(tls, ClientFeature::Tls, self::tls)?,
        hsts: feature(hsts, ClientFeature::Hsts, self::hsts)?,
        http2: feature(http2, ClientFeature::Http2, self::http2)?,
        http3: http3.map(Into::into),
        max_connections: feature(max_connections, ClientFeature::MaxConnections, |most| {
            values::between(*most, spec::CLIENT_CONNECTIONS)
        })?,
        timeouts: feature(timeouts, ClientFeature::Timeouts, self::timeouts)?,
        paths: feature(paths, ClientFeature::Paths, |spec| {
            Ok(PathHandling {
                merge_slashes: spec.merge_slashes,
                escaped_slashes: spec.escaped_slashes,
                parameters: spec.parameters,
            })
        })?,
        headers: feature(headers, ClientFeature::Headers, self::headers)?,
    })
}

fn forwarded_for(spec: &spec::ForwardedFor) -> Result<ForwardedFor, Problem> {
    match (number(spec.trusted_hops, spec::TRUSTED_HOPS, "trustedHops")?, &spec.trusted_ranges) {
        (Some(hops), None) => Ok(ForwardedFor::TrustedHops(hops)),
        (None, Some(ranges)) => list(ranges, spec::TRUSTED_RANGES, "trustedRanges", |text| values::address_range(text))
            .map(ForwardedFor::TrustedRanges),
        _ => Err(Problem::unsupported("exactly one of trustedHops and trustedRanges must be set")),
    }
}

fn tls(spec: &spec::ClientTls) -> Result<TlsSettings, Problem> {
    if spec.max_version.is_some_and(|newest| newest < spec.min_version.unwrap_or(TlsVersion::V1_2)) {
        return Err(Problem::unsupported("must not be below minVersion, which is 1.2 by default").at("maxVersion"));
    }
    let among = |names: &[String], known: &[&str], length, field| {
        let mut seen = HashSet::new();
        list(names, length, field, |name| {
            if !known.contains(&name.as_str()) {
                return Err(text::unknown(name, &known.join(", ")));
            }
            if !seen.insert(name.clone()) {
                return Err(Problem::unsupported(format!("{name} is given twice")));
            }
            Ok(name.clone())
        })
    };
    let protocol = |name: &String| {
        if (1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',') {
            return Ok(name.clone());
        }
        Err(Problem::unsupported(format!("{name:?} is not a protocol's name")))
    };
    Ok(TlsSettings {
        min_version: spec.min_version,
        max_version: spec.max_version,
        ciphers: among(&spec.ciphers, &crate::model::TLS_CIPHERS, spec::CIPHER_LIST, "ciphers")?,
        curves: among(&spec.curves, &CURVES, spec::CURVE_LIST, "curves")?,
        alpn: list(&spec.alpn, spec::ALPN_PROTOCOLS, "alpn", protocol)?,
    })
}

/// The header's value.
fn hsts(spec: &spec::Hsts) -> Result<String, Problem> {
    let age = number(spec.max_age_seconds, spec::HSTS_SECONDS, "maxAgeSeconds")?.unwrap_or(YEAR_SECONDS);
    let subdomains = if spec.include_subdomains { "; includeSubDomains" } else { "" };
    Ok(format!("max-age={age}{subdomains}{}", if spec.preload { "; preload" } else { "" }))
}

fn http2(spec: &spec::Http2) -> Result<Http2Settings, Problem> {
    Ok(Http2Settings {
        max_concurrent_streams: number(spec.max_concurrent_streams, spec::HTTP2_STREAMS, "maxConcurrentStreams")?,
        stream_window_bytes: number(spec.stream_window_bytes, spec::HTTP2_WINDOW_BYTES, "streamWindowBytes")?,
        connection_window_bytes: number(
            spec.connection_window_bytes,
            spec::HTTP2_WINDOW_BYTES,
            "connectionWindowBytes",
        )?,
    })
}

fn timeouts(spec: &spec::ClientTimeouts) -> Result<ClientTimeouts, Problem> {
    Ok(ClientTimeouts {
        idle: limit(&spec.idle, "idle")?,
        request_headers: limit(&spec.request_headers, "requestHeaders")?,
        request: limit(&spec.request, "request")?,
        tls_handshake: values::period(&spec.tls_handshake, "tlsHandshake")?,
        max_connection_age: values::period(&spec.max_connection_age, "maxConnectionAge")?,
    })
}

fn headers(spec: &spec::HeaderHandling) -> Result<HeaderHandling, Problem> {
    Ok(HeaderHandling {
        max_kib: number(spec.max_kib, spec::HEADER_KIB, "maxKiB")?,
        max_count: number(spec.max_count, spec::HEADER_COUNT, "maxCount")?,
        underscores: spec.underscores,
        keep_request_id: spec.keep_request_id,
        remove: list(&spec.remove, spec::REMOVED_HEADERS, "remove", |name| values::changeable_header(name))?,
    })
}
