//! Asks the API server who may do what.

use std::fmt;

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::{Cluster, Failure, Json};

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
    fn is_in(&self, rule: &Value) -> bool {
        let lists = |field: &str, wanted: &str| rule.texts(field).iter().any(|it| *it == wanted || *it == "*");
        lists("/verbs", self.verb)
            && lists("/apiGroups", self.group)
            && lists("/resources", self.resource)
            && (rule.items("/resourceNames").is_empty() || lists("/resourceNames", self.name))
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
        let nearby = if namespace.is_empty() { "kube-public" } else { namespace };
        let granted = self.review("SelfSubjectRulesReview", user, json!({"namespace": nearby})).await?;
        wanted.retain(|permission| !granted.items("/status/resourceRules").iter().any(|rule| permission.is_in(rule)));
        let ask = async |permission: Permission<'a>| {
            let Permission { verb, group, name, .. } = permission;
            let (resource, subresource) = permission.resource.split_once('/').unwrap_or((permission.resource, ""));
            let attributes = json!({
                "namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name,
            });
            let answer =
                self.review("SelfSubjectAccessReview", user, json!({"resourceAttributes": attributes})).await?;
            Ok((answer["status"]["allowed"] != true).then_some(permission))
        };
        let answers: Vec<_> = futures::stream::iter(wanted).map(ask).buffered(CONCURRENT_REVIEWS).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn review(&self, kind: &str, user: Option<&str>, spec: Value) -> Result<Value, Failure> {
        let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_ascii_lowercase());
        let request = http::Request::post(path).header("content-type", "application/json");
        let request = user.into_iter().fold(request, |request, user| request.header("impersonate-user", user));
        let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}).to_string();
        let action = user.map_or("review your permissions".to_owned(), |user| format!("impersonate {user}"));
        let answer = self.send(request, body.into_bytes(), &action).await?;
        Ok(answer.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }
}
