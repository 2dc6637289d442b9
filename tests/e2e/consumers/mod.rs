//! What `fetch --layout` writes, and the programs that load it.

mod edits;
mod files;
mod folders;
mod server;
mod triton;
mod ultralytics;

use serde_json::Value;

use crate::support::*;

const TRITON: &str = "--layout triton -t rtx-sm86 --out repo";
const DEEPSTREAM: &str = "--layout deepstream -t rtx-sm86 --out ds";

/// A configuration in the user's folder `repo`, as Triton's own schema reads it.
fn config(user: &User, file: &str) -> Value {
    let read = format!(
        "import ast
from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
config = text_format.Parse(open('repo/{file}').read(), ModelConfig())
read = json_format.MessageToDict(config, preserving_proto_field_name=True)
if 'metadata' in config.parameters:
    read['metadata'] = ast.literal_eval(config.parameters['metadata'].string_value)
print(json.dumps(read))"
    );
    user.python("triton", &read)
}

fn forget_fetches(user: &User) {
    std::fs::remove_dir_all(user.path("home/fetched")).unwrap();
}

/// `user`, with the models of `models.py` in their folder.
fn with_models(user: User) -> User {
    let script = repository().join("tests/e2e/consumers/models.py");
    Daemon::start(user.program(tool("python/bin/python")).arg(script)).finish(0);
    user
}
