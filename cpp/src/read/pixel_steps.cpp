#include "read/pixel_steps.h"

#include <cstring>

#include "decode/placing.h"
#include "gpu/workspace_pool.h"
#include "read/thread_pool.h"
#include "support/trace.h"

namespace cucim {
namespace {

template <class Enqueue>
void run_on(gpu::Device device, Enqueue enqueue) {
  gpu::Context& context = gpu::Context::of(device);
  const gpu::DeviceScope scope = context.enter();
  const gpu::WorkspaceLoan workspace = gpu::borrow_workspace(context);
  enqueue(*workspace);
  workspace->wait();
}

// First down and then across, which costs the CPU far less than both at once.
template <class Averaging>
void resample_on_host(const abi::ResampleBlock& block, const abi::ResampleLayout& layout) {
  using Sample = typename Averaging::Sample;
  const int channels = layout.channels;
  std::vector<abi::FilterTaps> columns;
  std::vector<double> column_totals, column_weights;
  for (int x = 0; x < block.across.count; ++x) {
    const abi::FilterTaps& across = columns.emplace_back(block.across, x);
    column_totals.push_back(across.total());
    for (int at = across.first; at < across.end; ++at) column_weights.push_back(across.weight(at));
  }
  // Doubles hold the sums of small integers exactly too, and CPUs multiply them faster.
  std::vector<double> line(std::size_t(block.across.high) * channels);

  for (int y = 0; y < block.down.count; ++y) {
    const abi::FilterTaps down(block.down, y);
    std::ranges::fill(line, 0);
    for (int row = down.first; row < down.end; ++row) {
      const auto* samples =
          reinterpret_cast<const Sample*>(block.source + row * layout.source_row_bytes);
      const double weight = down.weight(row);
      for (std::size_t i = 0; i < line.size(); ++i) line[i] += weight * samples[i];
    }
    const double row_total = down.total();
    auto* pixel = reinterpret_cast<Sample*>(block.target + y * layout.target_row_bytes);
    const double* weights = column_weights.data();
    for (int x = 0; x < block.across.count; ++x, pixel += channels) {
      const abi::FilterTaps& across = columns[x];
      if (across.empty() || down.empty()) {
        std::memset(pixel, layout.fill, channels * sizeof(Sample));
        continue;
      }
      const double inverse_weight = 1 / (column_totals[x] * row_total);
      for (int channel = 0; channel < channels; ++channel) {
        double sum = 0;
        for (int at = across.first; at < across.end; ++at)
          sum += weights[at - across.first] * line[at * channels + channel];
        pixel[channel] = Averaging::mean(sum, inverse_weight);
      }
      weights += across.end - across.first;
    }
  }
}

abi::ResampleLayout layout_between(const Pixels& source, const Pixels& target, bool blends,
                                   std::uint8_t fill) {
  // Picking works on bytes, and so for any type.
  const SampleType type = blends ? target.type : SampleType{};
  return {std::int64_t(source.row_bytes()),
          std::int64_t(target.row_bytes()),
          target.channels * target.type.bytes / type.bytes,
          type.bytes,
          type.kind == SampleType::Kind::signed_integer,
          type.kind == SampleType::Kind::real,
          fill};
}

// Row by row and piece by piece, so that no pixel looks through all the pieces.
void blend_on_host(const abi::BlendBlock& block, std::span<const abi::BlendPiece> pieces,
                   const abi::BlendLayout& layout) {
  std::vector<abi::BlendedPixel> row(block.width);
  for (int first = 0; first < layout.channels; first += abi::kBlendChannels) {
    const int channels = layout.channels - first;
    for (int y = 0; y < block.height; ++y) {
      std::ranges::fill(row, abi::BlendedPixel{});
      for (const auto& [across, down, layer] : pieces) {
        const abi::BlendTaps rows(down, y);
        if (rows.empty() || y < block.top || y >= block.bottom) continue;
        const std::uint8_t* const source =
            block.source + layer * layout.source_image_bytes + y * layout.source_row_bytes + first;
        const int end =
            int(std::min<std::int64_t>(block.right, std::int64_t(across.at) + across.length + 1));
        for (int x = std::max(block.left, across.at); x < end; ++x)
          row[x].add({across, x}, rows, source + x * layout.channels, layout, channels);
      }
      std::uint8_t* const target = block.target + y * layout.target_row_bytes + first;
      for (int x = 0; x < block.width; ++x)
        row[x].write(target + x * layout.channels, layout.fill, channels);
    }
  }
}

}  // namespace

void check_resamplable(SampleType type) {
  if (type.kind == SampleType::Kind::real ? type.bytes == 2 : type.bytes == 8) {
    throw std::invalid_argument("float16 and 64-bit integer samples cannot be resampled");
  }
}

void resample(const Pixels& source, const Pixels& target,
              const std::vector<abi::ResampleBlock>& blocks, std::uint8_t fill, int workers) {
  if (blocks.empty()) return;
  const TraceRange range("cucim: resample");
  const bool blends = blocks.front().across.filter != abi::Filter::nearest;
  const abi::ResampleLayout layout = layout_between(source, target, blends, fill);
  if (!target.device.is_gpu()) {
    return for_each_in_parallel(blocks.size(), workers, [&](std::size_t i) {
      abi::with_averaging(layout, [&]<class Averaging>(Averaging) {
        resample_on_host<Averaging>(blocks[i], layout);
      });
    });
  }
  int tallest = 0;
  for (const abi::ResampleBlock& block : blocks) tallest = std::max(tallest, block.down.count);
  run_on(target.device, [&](gpu::Workspace& workspace) {
    workspace.launch("resample", placing_shape(blocks.size(), tallest),
                     workspace.stage_copy(blocks), layout);
  });
}

void warp(const Pixels& source, const Pixels& target, const std::vector<abi::WarpBlock>& blocks,
          const std::vector<abi::WarpKnot>& knots, bool blends, std::uint8_t fill, int workers) {
  const TraceRange range("cucim: warp");
  const abi::ResampleLayout layout = layout_between(source, target, blends, fill);
  if (!target.device.is_gpu()) {
    return for_each_in_parallel(blocks.size(), workers, [&](std::size_t i) {
      // Copies, since a store of bytes might otherwise change anything.
      abi::with_averaging(layout,
                          [=, block = blocks[i], first = knots.data()]<class Averaging>(Averaging) {
                            for (int y = 0; y < block.down.count; ++y) {
                              for (int x = 0; x < block.across.count; ++x)
                                abi::warp_pixel<Averaging>(block, first, layout, blends, x, y);
                            }
                          });
    });
  }
  const int tallest =
      std::ranges::max(blocks, {}, [](auto& it) { return it.down.count; }).down.count;
  run_on(target.device, [&](gpu::Workspace& workspace) {
    workspace.launch("warp", placing_shape(blocks.size(), tallest), workspace.stage_copy(blocks),
                     workspace.stage_copy(knots), layout, abi::i32(blends));
  });
}

void blend(const Pixels& source, const Pixels& target, const std::vector<abi::BlendBlock>& blocks,
           const std::vector<abi::BlendPiece>& pieces, std::uint8_t fill, int workers) {
  if (blocks.empty()) return;
  const TraceRange range("cucim: blend");
  const abi::BlendLayout layout{std::int64_t(source.row_bytes()),
                                std::int64_t(source.image_bytes()),
                                std::int64_t(target.row_bytes()), target.channels, fill};
  if (!target.device.is_gpu()) {
    return for_each_in_parallel(blocks.size(), workers, [&](std::size_t i) {
      blend_on_host(blocks[i],
                    std::span(pieces).subspan(blocks[i].first_piece, blocks[i].piece_count),
                    layout);
    });
  }
  const int tallest = std::ranges::max(blocks, {}, &abi::BlendBlock::height).height;
  run_on(target.device, [&](gpu::Workspace& workspace) {
    workspace.launch("blend", placing_shape(blocks.size(), tallest), workspace.stage_copy(blocks),
                     pieces.empty() ? nullptr : workspace.stage_copy(pieces), layout);
  });
}

void recolour(const Pixels& pixels, const std::uint8_t* table, int workers) {
  const TraceRange range("cucim: convert colour");
  const std::int64_t count = pixels.count * pixels.size.area();
  if (pixels.device.is_gpu()) {
    constexpr unsigned kThreads = 256, kMostBlocks = 1 << 16;
    const auto blocks = unsigned(std::min<std::int64_t>(divide_up(count, kThreads), kMostBlocks));
    return run_on(pixels.device, [&](gpu::Workspace& workspace) {
      workspace.launch("recolour", {blocks, 1, kThreads, 1}, pixels.data.get(), count,
                       pixels.channels, table);
    });
  }
  constexpr std::int64_t kPixelsInTask = 1 << 18;
  for_each_in_parallel(divide_up(count, kPixelsInTask), workers, [&](std::int64_t task) {
    for (std::int64_t i = task * kPixelsInTask; i < std::min(count, (task + 1) * kPixelsInTask);
         ++i) {
      std::uint8_t* const pixel = pixels.data.get() + i * pixels.channels;
      std::memcpy(pixel, table + 4 * (pixel[0] | pixel[1] << 8 | pixel[2] << 16), 3);
    }
  });
}

}  // namespace cucim
