// MiniLM on "hello world": MODEL

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import java.util.Arrays;
import java.util.Map;

public class Embed {
  public static void main(String[] arguments) throws Exception {
    var environment = OrtEnvironment.getEnvironment();
    try (var session = environment.createSession(arguments[0]);
        var ids = OnnxTensor.createTensor(environment, new long[][] {{101, 7592, 2088, 102}});
        var mask = OnnxTensor.createTensor(environment, new long[][] {{1, 1, 1, 1}});
        var types = OnnxTensor.createTensor(environment, new long[1][4]);
        var outputs = session.run(Map.of("input_ids", ids, "attention_mask", mask, "token_type_ids", types))) {
      System.out.println(Arrays.toString(((OnnxTensor) outputs.get(0)).getFloatBuffer().array()));
    }
  }
}
