// Exact t-SNE (van der Maaten and Hinton 2008) for a few hundred points. It starts from the first
// two principal components, so one input always gives one map.

const PERPLEXITY = 30, ROUNDS = 400, EXAGGERATED_ROUNDS = 100, EXAGGERATION = 12, RATE = 50;

function affinities(points, count) {
  const width = points.length / count;
  const entropy = Math.log(Math.min(PERPLEXITY, (count - 1) / 3));
  const joint = new Float64Array(count * count);
  const squares = new Float64Array(count), weights = new Float64Array(count);
  for (let i = 0; i < count; i++) {
    squares.fill(0);
    for (let j = 0; j < count; j++)
      for (let k = 0; k < width; k++) squares[j] += (points[i * width + k] - points[j * width + k]) ** 2;
    squares[i] = Infinity;
    const nearest = Math.min(...squares);
    let low = -16, high = 4, total = 0; // bisect the kernel's log precision
    for (let round = 0; round < 14; round++) {
      const middle = (low + high) / 2, precision = Math.exp(middle);
      let spread = 0;
      total = 0;
      for (let j = 0; j < count; j++) {
        const energy = precision * (squares[j] - nearest);
        total += weights[j] = Math.exp(-energy);
        if (j !== i) spread += energy * weights[j];
      }
      if (Math.log(total) + spread / total > entropy) low = middle;
      else high = middle;
    }
    for (let j = 0; j < count; j++) {
      const share = weights[j] / total / (2 * count);
      joint[i * count + j] += share;
      joint[j * count + i] += share;
    }
  }
  return joint;
}

// The gradient is 4 (pull − push / total).
function forces(joint, map, count) {
  const pull = new Float64Array(2 * count), push = new Float64Array(2 * count);
  let total = 0;
  for (let i = 0; i < count; i++)
    for (let j = 0; j < i; j++) {
      const dx = map[2 * i] - map[2 * j], dy = map[2 * i + 1] - map[2 * j + 1];
      const near = 1 / (1 + dx * dx + dy * dy);
      const towards = joint[i * count + j] * near, away = near * near;
      total += 2 * near;
      pull[2 * i] += towards * dx; pull[2 * i + 1] += towards * dy;
      pull[2 * j] -= towards * dx; pull[2 * j + 1] -= towards * dy;
      push[2 * i] += away * dx; push[2 * i + 1] += away * dy;
      push[2 * j] -= away * dx; push[2 * j + 1] -= away * dy;
    }
  return { pull, push, total };
}

// Yields the map, as x and y in turn, after each round.
function* tsne(points, count) {
  const width = points.length / count, joint = affinities(points, count);
  const map = Float64Array.from({ length: 2 * count }, (_, k) => 1e-5 * points[(k >> 1) * width + (k % 2) % width]);
  const velocity = new Float64Array(2 * count), gain = new Float64Array(2 * count).fill(1);
  for (let round = 0; round < ROUNDS; round++) {
    const early = round < EXAGGERATED_ROUNDS, { pull, push, total } = forces(joint, map, count);
    for (let k = 0; k < map.length; k++) {
      const gradient = 4 * ((early ? EXAGGERATION : 1) * pull[k] - push[k] / total);
      gain[k] = Math.max(gradient * velocity[k] < 0 ? gain[k] + 0.2 : gain[k] * 0.8, 0.01);
      velocity[k] = (early ? 0.5 : 0.8) * velocity[k] - RATE * gain[k] * gradient;
      map[k] += velocity[k];
    }
    yield map;
  }
}
