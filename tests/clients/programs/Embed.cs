// MiniLM on "hello world", by each of the binding's ways to run a model: MODEL

using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using Microsoft.ML.OnnxRuntime;
using Microsoft.ML.OnnxRuntime.Tensors;

var feeds = new Dictionary<string, long[]> {
  ["input_ids"] = [101, 7592, 2088, 102],
  ["attention_mask"] = [1, 1, 1, 1],
  ["token_type_ids"] = [0, 0, 0, 0],
};
var values = feeds.ToDictionary(feed => feed.Key, feed => OrtValue.CreateTensorValueFromMemory(feed.Value, [1, 4]));
var embeddings = new List<float[]>();

using var options = new SessionOptions { IntraOpNumThreads = 2 };
options.AppendExecutionProvider_CPU();
using var session = new InferenceSession(args[0], options);
using var run = new RunOptions();
string[] wanted = [session.OutputNames[0]];

using (var outputs = session.Run(run, values, wanted)) {
  embeddings.Add(outputs[0].GetTensorDataAsSpan<float>().ToArray());
}

// The older interface, which ML.NET uses.
var named = feeds.Select(feed => NamedOnnxValue.CreateFromTensor(feed.Key, new DenseTensor<long>(feed.Value, [1, 4])));
using (var outputs = session.Run(named.ToList())) {
  embeddings.Add(outputs[0].AsEnumerable<float>().ToArray());
}

using (var binding = session.CreateIoBinding()) {
  foreach (var (name, value) in values) binding.BindInput(name, value);
  binding.BindOutputToDevice(wanted[0], OrtMemoryInfo.DefaultInstance);
  using var outputs = session.RunWithBoundResults(run, binding);
  embeddings.Add(outputs[0].GetTensorDataAsSpan<float>().ToArray());
}

embeddings.Add(new float[4 * 384]);
using (var output = OrtValue.CreateTensorValueFromMemory(embeddings[^1], [1, 4, 384])) {
  await session.RunAsync(run, values.Keys, values.Values, wanted, [output]);
}

string error = null;
try {
  session.Run(run, values, ["absent"]);
} catch (OnnxRuntimeException exception) {
  error = exception.Message.Split(' ')[0];
}

Console.WriteLine(JsonSerializer.Serialize(new {
  embeddings,
  error,
  inputs = session.InputMetadata.Select(input => new {
    input.Key, input.Value.ElementDataType, input.Value.Dimensions, input.Value.SymbolicDimensions,
  }),
  producer = session.ModelMetadata.ProducerName,
  provider = OrtEnv.Instance().GetEpDevices()[0].EpName,
}));
