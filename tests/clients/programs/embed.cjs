// MiniLM on "hello world": MODEL

const ort = require("onnxruntime-node");

const row = (...numbers) => new ort.Tensor("int64", numbers.map(BigInt), [1, numbers.length]);

async function main() {
  const session = await ort.InferenceSession.create(process.argv[2]);
  const outputs = await session.run({
    input_ids: row(101, 7592, 2088, 102),
    attention_mask: row(1, 1, 1, 1),
    token_type_ids: row(0, 0, 0, 0),
  });
  console.log(JSON.stringify(Array.from(outputs[session.outputNames[0]].data)));
}

main();
