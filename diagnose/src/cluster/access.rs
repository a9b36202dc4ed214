//! Asks the API server who may do what.

use std::fmt;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, ResourceRule, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SelfSubjectRulesReview,
    SelfSubjectRulesReviewSpec,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cluster, Failure};

const CONCURRENT_REVIEWS: usize = 16;

#[derive(Clone, Copy)]
pub struct Permission<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// With its subresource, if any.
    pub resource: &'a str,
    /// Empty for all objects.
    pub name: &'a str,
}

impl fmt::Display for Permission<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

impl Permission<'_> {
    fn is_in(&self, rule: &ResourceRule) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|entry| entry == wanted || entry == "*");
        let names = rule.resource_names.as_deref().unwrap_or_default();
        has(&rule.verbs, self.verb)
            && has(rule.api_groups.as_deref().unwrap_or_default(), self.group)
            && has(rule.resources.as_deref().unwrap_or_default(), self.resource)
            && (names.is_empty() || has(names, self.name))
    }

    fn attributes(&self, namespace: &str) -> ResourceAttributes {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        ResourceAttributes {
            namespace: Some(namespace.to_owned()),
            verb: Some(self.verb.to_owned()),
            group: Some(self.group.to_owned()),
            resource: Some(resource.to_owned()),
            subresource: Some(subresource.to_owned()),
            name: Some(self.name.to_owned()),
            ..ResourceAttributes::default()
        }
    }
}

impl Cluster {
    /// Those of `wanted` that `user`, or else the caller, lacks in `namespace`, which is empty for the whole cluster.
    pub async fn lacking<'a>(
        &self,
        user: Option<&str>,
        namespace: &str,
        mut wanted: Vec<Permission<'a>>,
    ) -> Result<Vec<Permission<'a>>, Failure> {
        // One call lists what RBAC grants. Another authorizer may grant more, so the rest is asked about one by one.
        let granted = self.granted_rules(user, if namespace.is_empty() { "kube-public" } else { namespace }).await?;
        wanted.retain(|permission| !granted.iter().any(|rule| permission.is_in(rule)));
        let ask = async |permission: Permission<'a>| {
            let resource_attributes = Some(permission.attributes(namespace));
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
            let answer = self.review(user, SelfSubjectAccessReview { spec, ..Default::default() }).await?;
            let is_allowed = answer.status.is_some_and(|status| status.allowed);
            Ok(if is_allowed { None } else { Some(permission) })
        };
        let answers: Vec<_> = futures::stream::iter(wanted).map(ask).buffered(CONCURRENT_REVIEWS).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn granted_rules(&self, user: Option<&str>, namespace: &str) -> Result<Vec<ResourceRule>, Failure> {
        let spec = SelfSubjectRulesReviewSpec { namespace: Some(namespace.to_owned()) };
        let answer = self.review(user, SelfSubjectRulesReview { spec, ..Default::default() }).await?;
        Ok(answer.status.map(|status| status.resource_rules).unwrap_or_default())
    }

    /// An answer that cannot be read grants nothing.
    async fn review<R>(&self, user: Option<&str>, review: R) -> Result<R, Failure>
    where
        R: k8s_openapi::Resource + Default + Serialize + DeserializeOwned,
    {
        let path = format!("/apis/{}/{}", R::API_VERSION, R::URL_PATH_SEGMENT);
        let mut request = http::Request::post(path).header("content-type", "application/json");
        let mut action = "review your permissions".to_owned();
        if let Some(user) = user {
            request = request.header("impersonate-user", user);
            action = format!("impersonate {user}");
        }
        let body = serde_json::to_vec(&review).map_err(|error| Failure::Other(format!("cannot {action}: {error}")))?;
        let answer = self.send(request, body, &action).await?;
        Ok(answer.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }
}
