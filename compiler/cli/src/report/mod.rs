//! One HTML page about some kernels. The page is the same for all: it draws itself from the JSON that is put in it.

mod excerpt;
pub mod roofline;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use tilekiln_bundle::{Arch, Artifact};

use crate::arguments::Shape;
use crate::contract::Names;
use crate::graph::{self, Graph};
use crate::lines::{self, Files};
use crate::rebuild::Form;
use crate::source::{self, Found, Source};
use crate::stages::{self, Listing, Pipeline, Stage};
use crate::{cost, nvidia, resources, selection};

/// A dimension that is not given is at most 2 to this power, and such dimensions of one tensor multiply to at most 2 to
/// the second.
const DEFAULT_POWERS: (usize, usize) = (10, 22);

/// The page for some data. No text in that can end the element that holds it.
pub fn page(data: &Value) -> String {
    let (style, data) = (include_str!("page.css"), data.to_string().replace('<', "\\u003c"));
    let script =
        [include_str!("elements.js"), include_str!("roofline.js"), include_str!("code.js"), include_str!("page.js")];
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>tilekiln</title>\n<style>\n{style}</style>\n\
         <body>\n<noscript>This report draws itself with JavaScript.</noscript>\n\
         <script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{}</script>\n</html>\n",
        script.concat()
    )
}

/// Gathers what the page says of each instance.
pub struct Gatherer<'a> {
    pub source: &'a Source,
    pub shape: &'a Shape,
    /// The rungs whose code is shown.
    pub rungs: &'a [Arch],
    /// Each listing's code and places, by number. Many stages change nothing, so these are shared.
    pub listings: HashMap<String, usize>,
}

impl Gatherer<'_> {
    /// The listings, in the order of their numbers.
    pub fn finish(self) -> Result<Vec<Value>> {
        let mut all = Vec::from_iter(self.listings);
        all.sort_by_key(|(_, number)| *number);
        Ok(all.iter().map(|(listing, _)| serde_json::from_str(listing)).collect::<Result<_, _>>()?)
    }

    pub fn instance(&mut self, found: Found<'_>) -> Result<Value> {
        let (instance, dims, own) = (found.instance, self.dims(found), Form::default());
        let mut artifacts = Vec::new();
        for &arch in Arch::ALL {
            let explained = selection::explain(found, &dims, selection::machine_of(arch).0, None);
            for form in Form::all(found, arch) {
                let pipeline =
                    self.rungs.contains(&arch).then(|| Pipeline::new(found, form.clone(), arch)).transpose()?;
                for artifact in form.stored(found, arch) {
                    let (mut data, name) =
                        (self.artifact(found, artifact, pipeline.as_ref())?, instance.name_of(artifact));
                    data["passed_over"] = match &explained {
                        Ok(all) => json!(all.passed_over.iter().find(|other| other.0 == name).map(|other| &other.1)),
                        Err(error) => format!("{error:#}").into(),
                    };
                    artifacts.push(data);
                }
            }
        }
        let absent = instance.matrix(&found.kernel.path, None).into_iter().filter(|row| row.artifact.is_none());
        let absent: Vec<_> =
            absent.map(|row| format!("{} {}", row.name, row.unavailable.unwrap_or_default())).collect();
        let (fused, decisions) = own.fused(found)?;
        Ok(json!({
            "name": found.to_string(),
            "path": found.kernel.path,
            "label": instance.label(),
            "parameters": found.parameters(),
            "shape": Shape::of(&instance.interface, &dims).to_string(),
            "cost": cost::of(&fused, &dims),
            "grids": [own.captured(found)?.grids.len(), fused.grids.len()],
            "graph": graph::svg(&found.to_string(), &Graph::before_and_after(found, &own)?),
            "fusion": decisions.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "source": self.excerpts(found)?,
            "stages": self.stages(found, &own, None),
            "artifacts": artifacts,
            "absent": absent,
        }))
    }

    fn dims(&self, found: Found<'_>) -> Vec<i64> {
        let interface = &found.instance.interface;
        let ranks =
            interface.tensors.values().map(|data| data.shape.iter().filter(|size| size.as_const().is_none()).count());
        let default = 1 << DEFAULT_POWERS.0.min(DEFAULT_POWERS.1 / ranks.max().unwrap_or(1).max(1));
        interface.dims.values().map(|name| self.shape.get(name).unwrap_or(default)).collect()
    }

    /// The functions from which any body of the instance comes.
    fn excerpts(&self, found: Found<'_>) -> Result<Vec<Value>> {
        let (mut places, mut files) = (BTreeSet::new(), Files(Default::default()));
        for body in (0..found.instance.bodies.len() as u32).map(Some).chain([None]) {
            let kernel = Form { body, ..Form::default() }.captured(found)?;
            places.extend(kernel.grids.iter().flat_map(|grid| lines::of_grid(&kernel, grid)));
            files.0.extend(Files::find(self.source, &kernel).0);
        }
        let excerpts = files.0.iter().map(|(name, lines)| {
            let used = places.iter().filter(|place| place.0 == *name).map(|place| place.1 as usize - 1);
            // A kernel that only calls others has no operation on a line of its own.
            let own = excerpt::definition(lines, source::last_segment(&found.kernel.path));
            let shown = excerpt::around(lines, used.chain(own)).into_iter().map(|at| json!([at + 1, lines[at]]));
            json!({ "file": &**name, "lines": Vec::from_iter(shown) })
        });
        Ok(excerpts.collect())
    }

    fn artifact(&mut self, found: Found<'_>, artifact: &Artifact, pipeline: Option<&Pipeline<'_>>) -> Result<Value> {
        let measure = if pipeline.is_some() { resources::assembled } else { resources::of };
        let stages = pipeline.map(|pipeline| self.stages(found, &Form::of(artifact), Some((pipeline, artifact))));
        Ok(json!({
            "name": found.instance.name_of(artifact),
            "target": artifact.arch.target(),
            "revision": format!("{:016x}", artifact.origin.revision),
            "guards": Names::of(found.instance).contract(artifact)?.guard_texts(),
            "bytes": resources::code_bytes(self.source, artifact),
            "grids": measure(&found.instance.interface, artifact),
            "stages": stages,
            "warning": pipeline.and_then(Pipeline::difference),
        }))
    }

    /// Each stage that an artifact has, or without one each portable stage. One that fails holds the reason.
    fn stages(&mut self, found: Found<'_>, form: &Form, code: Option<(&Pipeline<'_>, &Artifact)>) -> Vec<Value> {
        let is_shown = |stage: &&Stage| match (stage, code) {
            (Stage::Graph | Stage::Svg, _) => false,
            (Stage::Sass, _) if !nvidia::has("ptxas") => false,
            (_, Some((_, artifact))) => stage.exists_on(artifact.arch),
            (_, None) => stage.is_portable(),
        };
        let stages = Stage::value_variants().iter().filter(is_shown).map(|&stage| {
            let listings = match code.filter(|_| !stage.is_portable()) {
                Some((pipeline, artifact)) => pipeline.listings(artifact, stage),
                None => stages::portable(found, form, stage).map(|listing| vec![listing]),
            };
            match listings {
                Ok(all) => {
                    json!({ "name": stage.name(), "listings": Vec::from_iter(all.iter().map(|one| self.number(one))) })
                }
                Err(error) => json!({ "name": stage.name(), "listings": [], "error": format!("{error:#}") }),
            }
        });
        stages.collect()
    }

    fn number(&mut self, Listing { part, code, places, from }: &Listing) -> usize {
        let spell = |(file, line): &lines::Place| format!("{file}:{line}");
        let places: Vec<_> = places.iter().map(|place| place.as_ref().map(spell)).collect();
        let listing =
            json!({ "part": part, "code": code, "places": places, "from": Vec::from_iter(from.iter().map(spell)) });
        let next = self.listings.len();
        *self.listings.entry(listing.to_string()).or_insert(next)
    }
}
