"""Run by tritonclient's own Python: asks a server in each of the client's ways, and prints the answers."""

import json
import sys

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

address, name, records = sys.argv[1], sys.argv[2], json.load(sys.stdin)
client = triton.InferenceServerClient(address)
metadata = client.get_model_metadata(name)


def inputs(binary):
    for tensor in metadata["inputs"]:
        cells = [record[tensor["name"]] for record in records]
        if tensor["datatype"] == "BYTES":
            array = np.array([cell or "" for cell in cells], object)
        else:
            array = np.array(cells, np.float64)
        given = triton.InferInput(tensor["name"], list(array.shape), tensor["datatype"])
        yield given.set_data_from_numpy(array, binary_data=binary)


def ask(binary=True, **options):
    result = client.infer(name, list(inputs(binary)), request_id="7", **options)
    labels = [label.decode() if isinstance(label, bytes) else label for label in result.as_numpy("label")]
    return [labels, result.as_numpy("probabilities").tolist(), result.get_response()["id"]]


as_json = [triton.InferRequestedOutput(output["name"], binary_data=False) for output in metadata["outputs"]]
answers = [
    ask(),
    ask(binary=False, outputs=as_json),
    ask(model_version="1", request_compression_algorithm="gzip"),
    ask(request_compression_algorithm="deflate", response_compression_algorithm="gzip"),
]
try:
    client.infer(name, list(inputs(True))[1:])
except InferenceServerException as error:
    refusal = error.message()
checks = [client.is_server_live(), client.is_server_ready(), client.is_model_ready(name)]
checks += [client.is_model_ready("other"), client.get_server_metadata()["name"]]
print(json.dumps({"answers": answers, "refusal": refusal, "checks": checks}))
