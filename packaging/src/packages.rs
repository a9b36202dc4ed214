//! The generated files of the repository: the CRDs, the Helm chart and the OLM bundle.

pub use crate::listing::OLDEST_KUBERNETES;
use crate::objects::{Options, definitions};
pub use crate::text::Files;
use crate::text::to_yaml;
use crate::{bundle, chart};

/// `bundle_image` is where the catalog says that the bundle is.
pub fn files(options: &Options, bundle_image: Option<&str>) -> anyhow::Result<Files> {
    let mut files = Files::from([("crds/portico.dev.yaml".to_owned(), to_yaml(&definitions())?)]);
    files.extend(super::reference::files());
    files.insert(super::troubleshooting::PATH.to_owned(), super::troubleshooting::page());
    files.extend(chart::files(options)?);
    files.extend(bundle::files(options, bundle_image)?);
    Ok(files)
}
