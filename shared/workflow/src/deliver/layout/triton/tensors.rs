//! The `input`s and `output`s of a configuration.

use trtfarm_base::text::{did_you_mean, join};
use trtfarm_core::record::Manifest;
use trtfarm_core::shape::{Axis, Extent, Tensor};

use super::config::Subject;
use super::pbtxt::{Field, Message, Value};
use crate::deliver::layout::settings::Fault;
use crate::deliver::layout::signature::{Signature, admits};

const KINDS: [&str; 2] = ["input", "output"];

/// One tensor as Triton sees it.
#[derive(PartialEq)]
struct Entry {
    kind: &'static str,
    name: String,
    /// Its type and its axes after any batch. Without them, Triton reads both from the plan.
    described: Option<(String, Vec<i64>)>,
}

/// Whether the user has Triton join requests otherwise than along a batch axis.
pub fn are_ragged(own: &Message) -> bool {
    let is_ragged = |it: &Value| {
        matches!(it.fields().str("allow_ragged_batch"), Some("true" | "True" | "t" | "1"))
    };
    own.values("input").any(is_ragged) || own.has("batch_input") || own.has("batch_output")
}

pub fn all_start_with_one(plans: &[&Manifest]) -> bool {
    plans.iter().all(|plan| {
        let Signature { inputs, outputs, .. } = Signature::of_all_profiles(plan);
        inputs.iter().chain(&outputs).all(|it| it.axes.first() == Some(&Axis::Fixed(1)))
    })
}

pub fn merged(
    subject: Subject<'_>,
    is_batched: bool,
    warnings: &mut Vec<String>,
) -> Result<Message, Fault> {
    let Subject { model, plans, own } = subject;
    let given = || {
        own.0
            .iter()
            .filter(|it| KINDS.contains(&&*it.name) && matches!(it.value, Value::Message(_)))
    };
    let mut entries = common_entries(plans, is_batched);
    if !entries.is_empty() {
        check_names(own, &entries)?;
    }
    let is_guessed = entries.iter().all(|entry| entry.described.is_none());
    if is_guessed && !is_batched && !given().any(|it| it.value.fields().has("dims")) {
        warnings.push(format!(
            "Triton reads the shapes of {model} from the plan, and then takes the first axis for a \
             batch. If it is none, give an input's dims in --settings"
        ));
    }
    if entries.is_empty() || are_ragged(own) {
        return Ok(Message(given().cloned().collect()));
    }
    if is_guessed && !is_batched && given().next().is_none() {
        return Ok(Message::default());
    }

    let fed = fed_by_triton(own);
    let mut tensors = Message::default();
    for entry in entries.drain(..) {
        let is_it = |it: &&Field| {
            it.name == entry.kind && it.value.fields().str("name") == Some(&entry.name)
        };
        let mut matching = given().filter(is_it);
        let fields = match (matching.next(), matching.next()) {
            (_, Some(again)) => {
                let message = format!("`{}` is listed twice", entry.name);
                return Err(Fault::at(again.line, message, "List it once."));
            }
            (Some(field), None) => merge(&entry, field.value.fields(), plans)?,
            (None, _) if fed.contains(&entry.name.as_str()) => continue,
            (None, _) => entry.fields(),
        };
        tensors.add(entry.kind, Value::Message(fields));
    }
    Ok(tensors)
}

/// The tensors that the sequence batcher feeds or keeps, and that a client therefore does not see.
fn fed_by_triton(own: &Message) -> Vec<&str> {
    let sequences = own.inner("sequence_batching");
    let places = [("control_input", "name"), ("state", "input_name"), ("state", "output_name")];
    let names = |(field, key)| sequences.values(field).filter_map(move |it| it.fields().str(key));
    places.into_iter().flat_map(names).collect()
}

/// What is true of every plan. Empty if their tensors are not known, or not the same ones.
fn common_entries(plans: &[&Manifest], is_batched: bool) -> Vec<Entry> {
    let mut common = entries(plans[0], is_batched);
    for plan in &plans[1..] {
        let others = entries(plan, is_batched);
        if !common.iter().map(|it| &it.name).eq(others.iter().map(|it| &it.name)) {
            return Vec::new();
        }
        for (entry, other) in common.iter_mut().zip(others) {
            if *entry != other {
                entry.described = None;
            }
        }
    }
    common
}

fn entries(plan: &Manifest, is_batched: bool) -> Vec<Entry> {
    let Signature { inputs, outputs, .. } = Signature::of_all_profiles(plan);
    if outputs.is_empty() {
        return Vec::new();
    }
    let options = &plan.spec.options;
    let entry = |kind, Tensor { name, dtype, axes }: Tensor| {
        let size = |axis: &Axis| if let Axis::Fixed(size) = axis { *size as i64 } else { -1 };
        let dims = axes.iter().skip(is_batched.into()).map(size).collect();
        // Triton has its own rules for shape tensors and other formats, and finds both in the plan.
        let is_plain =
            !options.values.contains_key(&name) && !options.io_format.contains_key(&name);
        let described = data_type(&dtype).filter(|_| is_plain).map(|dtype| (dtype, dims));
        Entry { kind, name, described }
    };
    let inputs = inputs.into_iter().map(|tensor| entry("input", tensor));
    inputs.chain(outputs.into_iter().map(|tensor| entry("output", tensor))).collect()
}

fn data_type(dtype: &str) -> Option<String> {
    match dtype {
        "float16" | "float32" | "float64" => Some(dtype.replace("float", "TYPE_FP")),
        "bfloat16" => Some("TYPE_BF16".into()),
        "bool" | "uint8" | "int8" | "int32" | "int64" => {
            Some(format!("TYPE_{}", dtype.to_uppercase()))
        }
        _ => None,
    }
}

fn list(dims: &[i64]) -> Value {
    Value::List(dims.iter().map(Value::word).collect())
}

fn reshape(dims: &[i64]) -> Value {
    Value::Message(Message::default().with("shape", list(dims)))
}

impl Entry {
    fn fields(&self) -> Message {
        let named = Message::default().with("name", Value::text(&self.name));
        let Some((data_type, dims)) = &self.described else { return named };
        let typed = named.with("data_type", Value::word(data_type));
        match dims[..] {
            [] => typed.with("dims", list(&[1])).with("reshape", reshape(&[])),
            _ => typed.with("dims", list(dims)),
        }
    }
}

fn check_names(own: &Message, entries: &[Entry]) -> Result<(), Fault> {
    let listed =
        own.0.iter().filter(|it| KINDS.contains(&&*it.name)).map(|it| (&*it.name, it, "name"));
    let warmups = own.values("model_warmup").flat_map(|it| it.fields().all("inputs"));
    for (kind, field, key) in listed.chain(warmups.map(|it| ("input", it, "key"))) {
        let Value::Message(fields) = &field.value else { continue };
        let name = fields.str(key).unwrap_or_default();
        let known: Vec<&str> =
            entries.iter().filter(|it| it.kind == kind).map(|it| &*it.name).collect();
        if !known.contains(&name) {
            let hint =
                format!("{}It has: {}.", did_you_mean(name, known.clone()), join(known, ", "));
            return Err(Fault::at(
                field.line,
                format!("the plan has no {kind} named `{name}`"),
                hint,
            ));
        }
    }
    Ok(())
}

/// The user's fields for one tensor, and those of `entry` that they leave out.
fn merge(entry: &Entry, given: &Message, plans: &[&Manifest]) -> Result<Message, Fault> {
    if let Some((data_type, dims)) = &entry.described {
        if let Some(field) =
            given.get("data_type").filter(|it| it.value.as_str() != Some(data_type))
        {
            let message =
                format!("`{}` is {data_type} in the plan, and not {}", entry.name, field.value);
            return Err(Fault::at(
                field.line,
                message,
                "Leave out data_type, or build with --io-precision.",
            ));
        }
        check_dims(entry, dims, given, plans)?;
    }
    let mut merged = entry.fields();
    merged.0.retain(|field| !given.has(&field.name));
    merged.0.splice(0..0, given.0.iter().cloned());
    Ok(merged)
}

/// The shape that reaches the plan must be its own. An input's may narrow an axis that varies.
fn check_dims(
    entry: &Entry,
    dims: &[i64],
    given: &Message,
    plans: &[&Manifest],
) -> Result<(), Fault> {
    let (field, values): (_, Vec<&Value>) = match (given.get("reshape"), given.get("dims")) {
        (Some(field), _) => (field, field.value.fields().values("shape").collect()),
        (None, Some(field)) => (field, given.values("dims").collect()),
        (None, None) => return Ok(()),
    };
    let sizes: Vec<Option<i64>> = values.iter().map(|value| value.integer()).collect();
    let takes = |from_end: usize, size: i64| {
        plans.iter().all(|plan| {
            let signature = Signature::of_all_profiles(plan);
            let input = signature.inputs.iter().find(|input| input.name == entry.name);
            let extents = input.map(|input| signature.extents_of(input)).unwrap_or_default();
            let extent: Option<&Extent> = extents.iter().rev().nth(from_end);
            size > 0 && extent.is_none_or(|extent| admits(*extent, size.unsigned_abs()))
        })
    };
    let fits = |(from_end, (own, size)): (usize, (&i64, &Option<i64>))| {
        size.is_some_and(|size| size == *own || (*own == -1 && takes(from_end, size)))
    };
    let is_one_value = dims.is_empty() && field.name == "dims" && sizes == [Some(1)];
    if is_one_value
        || (sizes.len() == dims.len() && dims.iter().zip(&sizes).rev().enumerate().all(fits))
    {
        return Ok(());
    }
    let message = format!(
        "`{}` has the dims {} in the plan, and cannot take [ {} ]",
        entry.name,
        list(dims),
        join(values, ", ")
    );
    let hint = "Leave out dims. They lack the batch axis where max_batch_size is above 0, and stay \
                within the shapes that the plan was built for.";
    Err(Fault::at(field.line, message, hint))
}
