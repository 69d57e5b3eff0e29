#include "training/blocks.h"

#include <algorithm>

#include "cpu/buffer.h"
#include "tcvn/error.h"

namespace tcvn::training {
namespace {

// With about a hundred channels, a block's features and their gradients then fit in 1 MB.
constexpr int64_t kBlockSites = 2 * Rulebook::kBlock;

int64_t first_site(const Sites& sites, int64_t image) {
  return std::lower_bound(sites.begin(), sites.end(), make_key(image, 0, 0)) - sites.begin();
}

Range sites_in(const Sites& sites, Range images) {
  const int64_t first = first_site(sites, images.first);
  return {first, first_site(sites, images.end()) - first};
}

// The keys of some images, with those numbered from 0.
Sites keys_in(const Sites& sites, Range images) {
  const Range range = sites_in(sites, images);
  Sites keys(sites.begin() + range.first, sites.begin() + range.end());
  for (Key& key : keys) key -= make_key(images.first, 0, 0);
  return keys;
}

// A run of images that holds about an equal share of the sites.
Range images_of_part(const Sites& sites, int64_t images, int part, int parts) {
  const auto start = [&](int index) {
    if (index == 0) return int64_t{0};
    return index == parts ? images : image_of(sites[part_of(sites.size(), index, parts).first]);
  };
  return {start(part), start(part + 1) - start(part)};
}

// Calls visit(images) for runs of at most kBlockSites sites, or for a larger image alone.
template <class Visit>
void for_each_run(const Sites& sites, Range images, Visit visit) {
  for (int64_t first = images.first, end; first < images.end(); first = end) {
    const size_t beyond = first_site(sites, first) + kBlockSites;
    end = beyond < sites.size() ? image_of(sites[beyond]) : images.end();
    end = std::clamp(end, first + 1, images.end());
    visit(Range{first, end - first});
  }
}

}  // namespace

Blocks Blocks::of_window(const Sites& inputs, const Sites& outputs, const Window& window,
                         int threads) {
  Blocks blocks(inputs.size(), outputs.size(), window.taps(), parts_for(outputs.size(), threads));
  in_parallel(blocks.parts(), [&](int part) {
    for_each_run(outputs, images_of_part(outputs, kMaxImages, part, blocks.parts()),
                 [&](Range run) {
                   Block block{sites_in(inputs, run), sites_in(outputs, run), Rulebook()};
                   block.rules->connect(keys_in(inputs, run), keys_in(outputs, run), window);
                   blocks.parts_[part].push_back(std::move(block));
                 });
  });
  return blocks;
}

Blocks Blocks::of_images(const Sites& inputs, int64_t images, int threads) {
  require(images >= 0 && images <= kMaxImages, "expected 0-", kMaxImages, " images, got ", images);
  require(inputs.empty() || image_of(inputs.back()) < images, "a site lies outside the ", images,
          " images");
  Blocks blocks(inputs.size(), images, 1, parts_for(inputs.size(), threads));
  in_parallel(blocks.parts(), [&](int part) {
    for_each_run(inputs, images_of_part(inputs, images, part, blocks.parts()), [&](Range run) {
      Block block{sites_in(inputs, run), run, Rulebook()};
      block.rules->connect_images(keys_in(inputs, run), run.count);
      blocks.parts_[part].push_back(std::move(block));
    });
  });
  return blocks;
}

Blocks Blocks::of_rows(int64_t rows, int64_t columns, int threads) {
  // Each block reads all of a layer's weights, and rewrites all their gradients.
  constexpr int64_t kFewestRows = 126, kBlockBytes = 128 << 10, kWholeTiles = 24;
  const int64_t size =
      std::max(kFewestRows, round_up(kBlockBytes / (sizeof(float) * columns), kWholeTiles));
  Blocks blocks(rows, rows, 1, parts_for(rows, threads));
  for (int part = 0; part < blocks.parts(); ++part) {
    const Range own = part_of(rows, part, blocks.parts());
    for (int64_t first = own.first; first < own.end(); first += size) {
      const Range range{first, std::min(size, own.end() - first)};
      blocks.parts_[part].push_back({range, range, {}});
    }
  }
  return blocks;
}

Sites coarsened(const Sites& inputs, const Window& window, int threads) {
  std::vector<Sites> parts(parts_for(inputs.size(), threads));
  in_parallel(parts.size(), [&](int part) {
    const Range own = sites_in(inputs, images_of_part(inputs, kMaxImages, part, parts.size()));
    coarsen(Sites(inputs.begin() + own.first, inputs.begin() + own.end()), window, parts[part]);
  });
  Sites outputs;
  for (const Sites& part : parts) outputs.insert(outputs.end(), part.begin(), part.end());
  return outputs;
}

}  // namespace tcvn::training
