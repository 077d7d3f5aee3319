// Parses, sorts and recurses, so that it runs builtins, V8 itself and code of each tier.
const depth = (tree) => (tree.length ? 1 + Math.max(...tree.map(depth)) : 0);
const grow = (levels) => (levels ? [grow(levels - 1), grow(levels - 1)] : []);

function shuffle(count) {
  let next = 1;
  return Array.from({ length: count }, () => (next = (next * 48271) % 2147483647));
}

for (let round = 0; round < 60; round++) {
  depth(JSON.parse(JSON.stringify(grow(12))));
  shuffle(20000).sort((a, b) => a - b);
}
