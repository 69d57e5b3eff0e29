// Coarser sites and neighbour tables. Keys are sorted, so a binary search stands in for a hash
// table, and rows come out in the same order as on the CPU.
#include "cuda/launch.cuh"

namespace tcvn::cuda {
namespace {

// The position of the first key that is not below `key`.
__device__ int32_t lower_bound(Keys keys, Key key) {
  int32_t first = 0;
  for (int32_t end = keys.count; first < end;) {
    const int32_t middle = first + (end - first) / 2;
    if (keys.data[middle] < key) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

// Sites whose number an earlier kernel found. The host knows only a bound on it.
struct Level {
  Keys bound;
  const int32_t* count;  // null if the bound is exact

  __device__ Keys keys() const { return {bound.data, count ? *count : bound.count}; }
};

// An output's leader is the first input that it stands for. This counts those before a position,
// which may be the one past the last.
struct Leaders {
  int32_t* in_block;
  int32_t* before_block;

  __device__ int32_t before(int64_t position) const {
    return before_block[position / kThreads] + in_block[position];
  }
};

// The sum of `value` over this thread and those before it. The whole block must call it.
__device__ int32_t running_sum(int32_t value) {
  __shared__ int32_t sums[kThreads];
  for (unsigned reach = 1; reach < kThreads; reach *= 2) {
    sums[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x >= reach) value += sums[threadIdx.x - reach];
    __syncthreads();
  }
  return value;
}

// `cell` is a window as large as its stride, so it covers just the inputs of one output.
__device__ bool is_leader(Keys inputs, int32_t input, const Window& cell) {
  const Key corner = cell.corner_of(cell.output_of(inputs.data[input]));
  for (int row = 0; row < cell.rows.size; ++row) {
    const int32_t first = lower_bound(inputs, corner + cell.step_to(row, 0));
    if (first >= input) return first == input;
    if (inputs.data[first] < corner + cell.step_to(row, cell.columns.size)) break;
  }
  return false;
}

// Leaves each block's own total in `before_block`.
__global__ void count_leaders(Level level, Window cell, Leaders leaders) {
  const Keys inputs = level.keys();
  if (blockIdx.x > static_cast<unsigned>(inputs.count / kThreads)) return;
  const int64_t input = thread_in_grid();
  const bool leads = input < inputs.count && is_leader(inputs, input, cell);
  const int32_t sum = running_sum(leads);
  leaders.in_block[input] = sum - leads;
  if (threadIdx.x == kThreads - 1) leaders.before_block[blockIdx.x] = sum;
}

// One block turns those totals into sums over earlier blocks. Each thread takes a run of them.
__global__ void sum_blocks(Level level, Leaders leaders, int32_t* total) {
  const int64_t blocks = level.keys().count / kThreads + 1;
  const int64_t run = divide_up(blocks, kThreads);
  const int64_t first = threadIdx.x * run, end = lesser(first + run, blocks);
  int32_t own = 0;
  for (int64_t block = first; block < end; ++block) own += leaders.before_block[block];
  int32_t sum = running_sum(own) - own;
  for (int64_t block = first; block < end; ++block) {
    const int32_t in_block = leaders.before_block[block];
    leaders.before_block[block] = sum;
    sum += in_block;
  }
  if (threadIdx.x == kThreads - 1) *total = sum;
}

// An output comes after those whose leaders lie above its cell's rows, or in them and to its left.
// Counting these gives its place without a sort.
__global__ void place_outputs(Level level, Window cell, Leaders leaders, Key* outputs) {
  const Keys inputs = level.keys();
  const int64_t input = thread_in_grid();
  if (input >= inputs.count || leaders.before(input + 1) == leaders.before(input)) return;
  const auto before = [&](Key key) { return leaders.before(lower_bound(inputs, key)); };
  const Key output = cell.output_of(inputs.data[input]);
  const Key corner = cell.corner_of(output);
  int32_t place = before(corner);
  for (int row = 1; row < cell.rows.size; ++row) {
    const Key start = corner + cell.step_to(row, 0);
    place += before(start) - before(start - column_of(start));
  }
  outputs[place] = output;
}

// Under one tap an input meets at most one output, so no two threads write the same entry.
__global__ void find_neighbours(Keys inputs, Keys outputs, Window window,
                                MatrixView<int32_t> forward, MatrixView<int32_t> reverse) {
  const int64_t output = thread_in_grid() / window.taps();
  const int tap = thread_in_grid() % window.taps();
  if (output >= outputs.count) return;
  const Key wanted = window.corner_of(outputs.data[output]) +
                     window.step_to(tap / window.columns.size, tap % window.columns.size);
  const int32_t input = lower_bound(inputs, wanted);
  const bool found = input < inputs.count && inputs.data[input] == wanted;
  forward[output][tap] = found ? input : -1;
  if (found) reverse[input][tap] = static_cast<int32_t>(output);
}

int64_t blocks_with_end(int64_t sites) { return sites / kThreads + 1; }

}  // namespace

int64_t coarsen_scratch(int64_t sites) { return blocks_with_end(sites) * (kThreads + 1); }

void coarsen(Queue queue, Keys sites, const Window& window, MatrixView<Key> levels, int32_t* counts,
             int32_t* scratch) {
  const int rows = window.rows.stride, columns = window.columns.stride;
  const Window cell{{rows, rows}, {columns, columns}};
  const int64_t blocks = blocks_with_end(sites.count);
  const Leaders leaders{scratch, scratch + blocks * kThreads};
  Level level{sites, nullptr};
  for (int64_t i = 0; i < levels.rows; ++i) {
    launch(queue, "count_leaders", count_leaders, blocks, level, cell, leaders);
    launch(queue, "sum_blocks", sum_blocks, 1, level, leaders, counts + i);
    launch(queue, "place_outputs", place_outputs, blocks, level, cell, leaders, levels[i]);
    level = {{levels[i], sites.count}, counts + i};
  }
}

void connect(Queue queue, Keys inputs, Keys outputs, const Window& window,
             MatrixView<int32_t> forward, MatrixView<int32_t> reverse) {
  const int64_t blocks = divide_up(int64_t{outputs.count} * window.taps(), kThreads);
  launch(queue, "find_neighbours", find_neighbours, blocks, inputs, outputs, window, forward,
         reverse);
}

}  // namespace tcvn::cuda
