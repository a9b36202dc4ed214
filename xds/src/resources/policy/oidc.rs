//! Login through an OpenID Connect provider, by the authorization code flow with PKCE.

use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::o_auth2_credentials::{CookieNames, TokenFormation};
use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::{
    CookieConfig, CookieConfigs, OAuth2, OAuth2Config, OAuth2Credentials, cookie_config::SameSite,
    o_auth2_config::AuthType,
};
use envoy_types::pb::envoy::r#type::matcher::v3::{PathMatcher, path_matcher};
use portico_routing::model::Oidc;

use super::{http_uri, proto};
use crate::resources::filters::{ChainFilter, run, slot};
use crate::resources::tls::from_sds;

/// For a provider that does not say when its tokens expire.
const SESSION_SECONDS: u64 = 3600;

pub const FILTER: ChainFilter =
    slot("portico.oidc", |rule, _| run(OAuth2 { config: Some(config(rule.policies()?.security.oidc.as_ref()?)) }));

fn config(spec: &Oidc) -> OAuth2Config {
    let path = |path: &str| Some(PathMatcher { rule: Some(path_matcher::Rule::Path(proto::exact(path))) });
    OAuth2Config {
        token_endpoint: http_uri(&spec.token_endpoint),
        authorization_endpoint: spec.authorization_endpoint.clone(),
        end_session_endpoint: spec.end_session_endpoint.clone().unwrap_or_default(),
        credentials: Some(credentials(spec)),
        auth_type: AuthType::BasicAuth.into(),
        auth_scopes: spec.scopes.clone(),
        redirect_uri: format!(
            "%REQ(x-forwarded-proto)%://%REQ(:authority)%{}",
            proto::literal_format(&spec.callback_path)
        ),
        redirect_path_matcher: path(&spec.callback_path),
        signout_path: path(&spec.logout_path),
        forward_bearer_token: spec.forward_access_token,
        default_expires_in: proto::seconds(SESSION_SECONDS),
        cookie_configs: Some(same_site()),
        ..Default::default()
    }
}

fn credentials(spec: &Oidc) -> OAuth2Credentials {
    let cookie = |name: &str| format!("portico-{name}-{}", spec.cookie_suffix);
    OAuth2Credentials {
        client_id: spec.client_id.clone(),
        token_secret: Some(from_sds(&spec.client_secret)),
        token_formation: Some(TokenFormation::HmacSecret(from_sds(&spec.cookie_secret))),
        cookie_domain: spec.cookie_domain.clone().unwrap_or_default(),
        cookie_names: Some(CookieNames {
            bearer_token: cookie("access"),
            oauth_hmac: cookie("signature"),
            oauth_expires: cookie("expiry"),
            id_token: cookie("id"),
            refresh_token: cookie("refresh"),
            oauth_nonce: cookie("nonce"),
            code_verifier: cookie("verifier"),
        }),
    }
}

fn same_site() -> CookieConfigs {
    let lax = || Some(CookieConfig { same_site: SameSite::Lax.into(), ..Default::default() });
    CookieConfigs {
        bearer_token_cookie_config: lax(),
        oauth_hmac_cookie_config: lax(),
        oauth_expires_cookie_config: lax(),
        id_token_cookie_config: lax(),
        refresh_token_cookie_config: lax(),
        oauth_nonce_cookie_config: lax(),
        code_verifier_cookie_config: lax(),
    }
}
