// Prints the mean of each channel in a region of a slide.

#include <cucim/read/reader.h>
#include <cucim/slide/slide.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 6) throw std::invalid_argument("usage: read_region SLIDE X Y WIDTH HEIGHT");
  const auto number = [&](int position) { return std::stoll(arguments[position]); };
  const cucim::Level level = cucim::open_levels(arguments[1]).front();
  if (level.sample_type().bytes != 1) throw std::invalid_argument("the slide is not of 8 bits");

  // With gpu::Device{0} as a third argument, the pixels would be in GPU memory.
  const cucim::Pixels pixels =
      cucim::read_region(level, {number(2), number(3), number(4), number(5)});

  std::vector<double> sums(pixels.channels);
  for (std::size_t i = 0; i < pixels.bytes(); ++i)
    sums[i % pixels.channels] += pixels.data.get()[i];
  for (const double sum : sums) std::cout << sum / double(pixels.size.area()) << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
