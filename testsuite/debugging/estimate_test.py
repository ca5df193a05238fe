# RUN: %python %s
"""The estimate of --report ranks what the passes do."""

import re
import unittest
from pathlib import Path

from workshop import Workshop

WHISPER_ENCODER = """
func dense(x, name, outputs) {
  w = weight("{name}.w", f16[outputs, shape(x)[2]])
  return linear(x, w, weight("{name}.b", f16[outputs]))
}
func heads(x) { return transpose(reshape(x, shape=[1, 1500, 6, 64]), perm=[0, 2, 1, 3]) }
graph main(mel: f16[1, 80, 1, 3000]) {
  x = gelu(conv(mel, weight("c1", f16[384, 80, 1, 3]), pad=[0, 0, 1, 1]))
  x = gelu(conv(x, weight("c2", f16[384, 384, 1, 3]), pad=[0, 0, 1, 1], strides=[1, 2]))
  x = transpose(reshape(x, shape=[1, 384, 1500]), perm=[0, 2, 1]) + weight("p", f16[1500, 384])
  for i in 0..4 {
    h = layer_norm(x, axis=2)
    q = heads(dense(h, "{i}.q", 384))
    a = sdpa(q, heads(dense(h, "{i}.k", 384)), heads(dense(h, "{i}.v", 384)))
    x = x + dense(reshape(transpose(a, perm=[0, 2, 1, 3]), shape=[1, 1500, 384]), "{i}.o", 384)
    x = x + dense(gelu(dense(layer_norm(x, axis=2), "{i}.up", 1536)), "{i}.down", 384)
  }
  return y = layer_norm(x, axis=2)
}
"""


class Estimate(Workshop):
    def estimate(self, source, *flags):
        """Milliseconds for each chip, from M1 to M5."""
        Path("m.gir").write_text(source)
        (line,) = re.findall(r"estimated ms (.*)", self.call("anec", "m.gir", "--report", *flags))
        return [float(ms) for ms in re.findall(r"m\d ([\d.]+)", line)]

    def assert_slower(self, slow, fast, ratio):
        self.assertEqual(len(slow), 5)
        for slow_ms, fast_ms in zip(slow, fast):
            self.assertGreater(slow_ms, ratio * fast_ms)

    def test_whisper_is_in_the_published_order(self):
        """33.6 ms as exported, about 11 ms laid out, and 5.7 ms with tiles as well."""
        exported = self.estimate(WHISPER_ENCODER, "--allow", "channels-first,query-tiles")
        laid_out = self.estimate(WHISPER_ENCODER, "--allow", "query-tiles")
        tiled = self.estimate(WHISPER_ENCODER)
        self.assert_slower(exported, tiled, 3)
        self.assertGreater(exported[-1], laid_out[-1])
        self.assertGreater(laid_out[-1], tiled[-1])

    def test_ops_that_only_move_data_take_time(self):
        source = """graph main(x: f16[1, 1, 768, 768]) {
          for i in 0..COUNT { x = transpose(softmax(x), perm=[0, 1, 3, 2]) }
          return x
        }"""
        many, one = (self.estimate(source.replace("COUNT", n), "-O0") for n in ["500", "1"])
        self.assert_slower(many, one, 40)

    def test_short_rows_are_padded(self):
        source = """graph main(x: f16[1, 1, 1024, 64]) {
          y = reshape(x, shape=SHAPE)
          for i in 0..50 { y = softmax(y, axis=1) }
          return y = reshape(y, shape=shape(x))
        }"""
        shapes = ["[64, 1024, 1, 1]", "[1, 1024, 1, 64]"]
        self.assert_slower(*(self.estimate(source.replace("SHAPE", s)) for s in shapes), 5)

    def test_a_stalled_weight_is_slower(self):
        source = """graph main(x: f16[1, 8192, 1, 32]) {
          return y = conv(x, weight("w", f16[2048, 8192]))
        }"""
        stalled = self.estimate(source, "--allow", "weight-stall")
        self.assert_slower(stalled, self.estimate(source), 1.4)


if __name__ == "__main__":
    unittest.main()
