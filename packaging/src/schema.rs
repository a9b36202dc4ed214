//! Ways into the schema of a CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

/// Each of Portico's kinds has one version.
pub fn root(crd: &CustomResourceDefinition) -> Option<&JSONSchemaProps> {
    crd.spec.versions.first()?.schema.as_ref()?.open_api_v3_schema.as_ref()
}

pub fn fields(object: &JSONSchemaProps) -> impl Iterator<Item = (&String, &JSONSchemaProps)> {
    object.properties.iter().flatten()
}

pub fn field<'a>(object: &'a JSONSchemaProps, name: &str) -> Option<&'a JSONSchemaProps> {
    object.properties.as_ref()?.get(name)
}

pub fn items(list: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    match list.items.as_ref()? {
        JSONSchemaPropsOrArray::Schema(items) => Some(items),
        JSONSchemaPropsOrArray::Schemas(_) => None,
    }
}

pub fn values(map: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    match map.additional_properties.as_ref()? {
        JSONSchemaPropsOrBool::Schema(values) => Some(values),
        JSONSchemaPropsOrBool::Bool(_) => None,
    }
}
