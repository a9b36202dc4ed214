//! Redirects.

use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier,
};
use envoy_types::pb::envoy::config::route::v3::{RedirectAction, Route, route::Action};
use portico_routing::hostname;
use portico_routing::model::{Match, PathRewrite, Redirect, Scheme, Table, TableId};

use super::{fallback, rewrite};

pub fn apply(route: &mut Route, spec: &Redirect, id: &TableId, table: &Table, condition: &Match) {
    let listener_scheme = if table.tls_listener.is_some() { Scheme::Https } else { Scheme::Http };
    let port = spec.port.or(spec.scheme.map(Scheme::default_port)).unwrap_or(id.port);
    let port = Some(port).filter(|port| *port != spec.scheme.unwrap_or(listener_scheme).default_port());

    // Given neither host nor port, Envoy keeps the request's port. Naming the host avoids that; under a wildcard,
    // where it is not known, the fallback filter takes the port away.
    let host =
        spec.hostname.clone().or_else(|| (!hostname::is_wildcard(&id.hostname)).then(|| id.hostname.to_string()));
    if host.is_none() && port.is_none() {
        fallback::drop_port(route);
    }
    let path = spec.path.as_ref().map(|path| match path {
        PathRewrite::Full(path) => PathRewriteSpecifier::PathRedirect(path.clone()),
        PathRewrite::Prefix(_) => PathRewriteSpecifier::RegexRewrite(rewrite::substitution(path, condition)),
    });
    let status = match spec.status {
        301 => RedirectResponseCode::MovedPermanently,
        303 => RedirectResponseCode::SeeOther,
        307 => RedirectResponseCode::TemporaryRedirect,
        308 => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::Found,
    };
    route.action = Some(Action::Redirect(RedirectAction {
        scheme_rewrite_specifier: spec
            .scheme
            .map(|scheme| SchemeRewriteSpecifier::SchemeRedirect(scheme.name().into())),
        host_redirect: host.unwrap_or_default(),
        port_redirect: port.map_or(0, u32::from),
        path_rewrite_specifier: path,
        // A query behind a fragment would become part of it.
        strip_query: matches!(&spec.path, Some(PathRewrite::Full(path)) if path.contains('#') && !path.contains('?')),
        response_code: status.into(),
    }));
}
