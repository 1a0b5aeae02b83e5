// Makes a batch of model input in one pass: gathers the patches of several slides, normalises each
// slide's stains, and scales and lays out the result.

using Colour = Pixel<float, 3>;

struct ColourMatrix {
  Colour rows[3];
  __device__ Colour operator*(Colour colour) const {
    Colour product;
#pragma unroll
    for (int i = 0; i < 3; ++i)
      product[i] = rows[i][0] * colour[0] + rows[i][1] * colour[1] + rows[i][2] * colour[2];
    return product;
  }
};

// Macenko's and Reinhard's methods are both affine in the logarithm of the light.
struct Restaining {
  ColourMatrix before, mix, after;
  Colour offset;
  float brightest;

  __device__ Colour operator()(Colour colour) const {
    colour = before * colour;
#pragma unroll
    for (int i = 0; i < 3; ++i) colour[i] = log(clamp(colour[i], 1.0f, brightest));
    colour = mix * colour;
#pragma unroll
    for (int i = 0; i < 3; ++i) colour[i] = exp(least(colour[i] + offset[i], 16.0f));
    colour = after * colour;
#pragma unroll
    for (int i = 0; i < 3; ++i) colour[i] = rint(clamp(colour[i], 0.0f, 255.0f));
    return colour;
  }
};

// Patches that follow each other in memory, and in the batch.
struct PatchRun {
  const u8* pixels;
  int samples;  // in a pixel
  int first;    // in the batch
  int count;
  Restaining restaining;
};

constexpr int kMostRuns = 24;  // a kernel's arguments are limited to 4 KiB

struct PatchRuns {
  PatchRun runs[kMostRuns];
};

struct Standardising {
  Colour gain, bias;
};

struct bf16 {
  u16 bits;
  __device__ explicit bf16(float finite) {
    const u32 all = __float_as_int(finite);
    bits = u16((all + 0x7fff + (all >> 16 & 1)) >> 16);
  }
};

// Bytes keep their channels last, and floats get them first. The grid's y is the patch.
template <class Out, bool Restains>
__global__ void assemble_patches(const PatchRuns given, i64 first_patch, i64 area,
                                 Standardising standardising, Out* batch) {
  const i64 pixel = global_thread(), patch = first_patch + blockIdx.y;
  if (pixel >= area) return;
  int n = 0;
  while (n + 1 < kMostRuns && patch >= given.runs[n].first + given.runs[n].count) ++n;
  const PatchRun run = given.runs[n];

  const u8* samples = run.pixels + ((patch - run.first) * area + pixel) * run.samples;
  Colour colour = {{float(samples[0]), float(samples[1]), float(samples[2])}};
  if constexpr (Restains) colour = run.restaining(colour);
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    if constexpr (kSame<Out, u8>) {
      batch[(patch * area + pixel) * 3 + i] = u8(colour[i]);
    } else {
      batch[(patch * 3 + i) * area + pixel] =
          Out(colour[i] * standardising.gain[i] + standardising.bias[i]);
    }
  }
}
