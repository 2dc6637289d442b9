//! Writes the inputs of the runs that verify a plan.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use trtfarm_core::options::Options;
use trtfarm_core::shape::Tensor;
use trtfarm_core::{Context, Problem, Result};
use trtfarm_tensors::cases::{Case, Reader};
use trtfarm_tensors::seeded::{self, Point};
use trtfarm_tensors::{Array, Dtype, layout};

use crate::builder::protocol::{Run, TensorFile};

pub struct RunWriter<'a> {
    /// The job's.
    pub folder: &'a Path,
    /// The plan's.
    pub inputs: &'a [Tensor],
    pub options: &'a Options,
}

impl RunWriter<'_> {
    /// The submitter's cases come first, and seeded ones fill in the corners left.
    pub fn all(&self, cases: Option<&Reader>) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        if self.inputs.is_empty() || self.options.hides_values().is_some() {
            return Ok(runs);
        }
        let mut corners = seeded::corners(self.inputs, self.options)?;
        if let Some(cases) = cases {
            for case in &cases.index.cases {
                let run = self.of_case(runs.len(), cases, case)?;
                let shapes = Vec::from_iter(run.inputs.iter().map(|input| input.shape.clone()));
                let point = Point { profile: case.profile, shapes, values: Default::default() };
                corners.retain(|corner| *corner != point);
                runs.push(run);
            }
        }
        let variant = cases.and_then(|cases| cases.index.variant).unwrap_or(0);
        for corner in corners {
            runs.push(self.seeded(runs.len(), &corner, variant)?);
        }
        Ok(runs)
    }

    pub fn of_case(&self, number: usize, cases: &Reader, case: &Case) -> Result<Run> {
        let mut run = self.new_run(number, case.profile)?;
        for input in self.inputs {
            let entry = case.inputs.iter().find(|entry| entry.name == input.name);
            let entry = entry.ok_or_else(|| Problem::input("a test case lacks an input"))?;
            self.add_array(&mut run, input, cases.array(entry)?.cast(Dtype::parse(&input.dtype)?))?;
        }
        Ok(run)
    }

    pub fn seeded(&self, number: usize, point: &Point, variant: usize) -> Result<Run> {
        let mut run = self.new_run(number, point.profile)?;
        for (input, shape) in self.inputs.iter().zip(&point.shapes) {
            if let Some(sizes) = point.shape_tensor(input, shape)? {
                self.add_array(&mut run, input, sizes)?;
            } else if self.options.io_format.contains_key(&input.name) {
                self.add_array(&mut run, input, seeded::array(input, shape, variant)?)?;
            } else {
                self.add(&mut run, input, shape.clone(), seeded::pieces(input, shape, variant)?)?;
            }
        }
        Ok(run)
    }

    fn new_run(&self, number: usize, profile: usize) -> Result<Run> {
        let folder = format!("run{number}");
        fs::create_dir_all(self.folder.join(&folder))
            .context("could not make a folder for a plan's inputs")?;
        Ok(Run { profile, inputs: Vec::new(), folder })
    }

    fn add_array(&self, run: &mut Run, input: &Tensor, array: Array) -> Result<()> {
        let bytes = match self.options.io_format.get(&input.name) {
            Some(format) => layout::pack(&array, *format),
            None => array.bytes,
        };
        self.add(run, input, array.shape, [bytes])
    }

    fn add(
        &self,
        run: &mut Run,
        input: &Tensor,
        shape: Vec<u64>,
        pieces: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<()> {
        let step = "could not write a plan's inputs";
        let path = format!("{}/input{}", run.folder, run.inputs.len());
        let mut file = File::create(self.folder.join(&path)).context(step)?;
        for piece in pieces {
            file.write_all(&piece).context(step)?;
        }
        let Tensor { name, dtype, .. } = input.clone();
        run.inputs.push(TensorFile { name, dtype, shape, path });
        Ok(())
    }
}
