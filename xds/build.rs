//! Makes protobuf descriptors from the `.proto` files that `envoy-types` ships, for `json`. It needs no `protoc`.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet, UninterpretedOption};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PACKAGE: &str = "envoy-types";

fn main() -> Result<()> {
    // The workspace's manifest pins the version of the package.
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=../Cargo.toml");
    let protos = package_folder()?.join("proto");
    let mut roots = children(&protos)?;
    roots.push(protos.join("cel-spec/proto"));
    let mut collector = Collector { roots, ..Collector::default() };
    for (root, folder) in [("data-plane-api", "envoy"), ("xds", "xds")] {
        collector.add_folder(&protos.join(root), &protos.join(root).join(folder))?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), collector.set.encode_to_vec())?;
    fs::write(out.join("sensitive.txt"), collector.sensitive.join("\n"))?;
    Ok(())
}

/// Cargo tells a build script nothing of where its dependencies are. Asking it makes it download every package of the
/// workspace, those for tests included, so that is left for builds from vendored sources.
fn package_folder() -> Result<PathBuf> {
    let manifest = fs::read_to_string("../Cargo.toml")?;
    let version = (manifest.lines().find_map(|line| line.strip_prefix(PACKAGE)?.split('"').nth(1)?.strip_prefix('=')))
        .ok_or("the workspace must pin envoy-types to one version")?;
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = home.and_then(|home| children(&home.join("registry/src")).ok()).unwrap_or_default();
    let mut unpacked = registries.iter().map(|registry| registry.join(format!("{PACKAGE}-{version}")));
    if let Some(folder) = unpacked.find(|folder| folder.is_dir()) {
        return Ok(folder);
    }
    let output = Command::new(env::var("CARGO")?).args(["metadata", "--format-version=1"]).output()?;
    let metadata = String::from_utf8(output.stdout)?;
    let mut manifests = metadata.split("\"manifest_path\":\"").filter_map(|rest| rest.split('"').next());
    let folder = manifests
        .find_map(|path| Path::new(path).parent().filter(|folder| folder.join("proto/data-plane-api").is_dir()));
    Ok(folder.ok_or_else(|| format!("cannot find {PACKAGE}: {}", String::from_utf8_lossy(&output.stderr)))?.to_owned())
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

#[derive(Default)]
struct Collector {
    roots: Vec<PathBuf>,
    seen: BTreeSet<String>,
    /// Every file comes after those that it imports.
    set: FileDescriptorSet,
    /// Full names of the fields that Envoy marks as secret.
    sensitive: Vec<String>,
    /// Full names of all messages and enumerations so far.
    types: BTreeSet<String>,
}

impl Collector {
    fn add_folder(&mut self, root: &Path, folder: &Path) -> Result<()> {
        for path in children(folder)? {
            if path.is_dir() {
                self.add_folder(root, &path)?;
            } else if path.extension().is_some_and(|extension| extension == "proto") {
                self.add_file(&path.strip_prefix(root)?.to_string_lossy())?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) -> Result<()> {
        // `prost-reflect` has protobuf's own types built in.
        if name.starts_with("google/protobuf/") || !self.seen.insert(name.to_owned()) {
            return Ok(());
        }
        let path = self.roots.iter().map(|root| root.join(name)).find(|path| path.is_file());
        let source = fs::read_to_string(path.ok_or_else(|| format!("{PACKAGE} lacks {name}"))?)?;
        let mut file = protox_parse::parse(name, &source)?;
        file.dependency.iter().try_for_each(|import| self.add_file(import))?;
        // JSON depends on none of this, and it is most of the size.
        (file.source_code_info, file.options) = (None, None);
        file.service.clear();
        file.extension.clear();
        file.enum_type.iter_mut().for_each(strip_enum);
        let package = file.package().to_owned();
        self.declare(&package, &file.message_type, &file.enum_type);
        file.message_type.iter_mut().for_each(|message| self.strip_message(&package, message));
        self.set.file.push(file);
        Ok(())
    }

    fn declare(&mut self, scope: &str, messages: &[DescriptorProto], enumerations: &[EnumDescriptorProto]) {
        self.types.extend(enumerations.iter().map(|enumeration| format!("{scope}.{}", enumeration.name())));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.declare(&name, &message.nested_type, &message.enum_type);
            self.types.insert(name);
        }
    }

    /// In one pool of all files, the package `envoy.extensions.config` would hide `envoy.config` from relative names.
    fn absolute(&self, scope: &str, name: &str) -> Option<String> {
        let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
        let mut candidates = scopes.map(|scope| format!("{scope}.{name}")).chain([name.to_owned()]);
        candidates.find(|full| self.types.contains(full)).map(|full| format!(".{full}"))
    }

    fn strip_message(&mut self, scope: &str, message: &mut DescriptorProto) {
        let name = format!("{scope}.{}", message.name());
        for field in &mut message.field {
            if let Some(absolute) = field.type_name.as_ref().and_then(|relative| self.absolute(&name, relative)) {
                field.type_name = Some(absolute);
            }
            let options = field.options.take().unwrap_or_default().uninterpreted_option;
            if options.iter().any(|option| is_named(option, "udpa.annotations.sensitive")) {
                self.sensitive.push(format!("{name}.{}", field.name()));
            }
        }
        if let Some(options) = &mut message.options {
            options.uninterpreted_option.retain(|option| is_named(option, "map_entry"));
        }
        message.extension.clear();
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.enum_type.iter_mut().for_each(strip_enum);
        message.nested_type.iter_mut().for_each(|nested| self.strip_message(&name, nested));
    }
}

fn strip_enum(enumeration: &mut EnumDescriptorProto) {
    if let Some(options) = &mut enumeration.options {
        options.uninterpreted_option.retain(|option| is_named(option, "allow_alias"));
    }
    enumeration.value.iter_mut().for_each(|value| value.options = None);
}

fn is_named(option: &UninterpretedOption, name: &str) -> bool {
    matches!(&option.name[..], [only] if only.name_part == name)
}
