// What the example hosts share, in place of an event loop: they read slices from a file, and
// print a line of scores for each.
#pragma once

#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

// The file holds, for each slice, an int64 count and that many floats: its map, then its prongs'.
inline bool read_slice(std::istream& file, std::vector<float>& maps) {
  int64_t count = 0;
  if (file.peek() == EOF) return false;
  file.read(reinterpret_cast<char*>(&count), sizeof count);
  if (count < 0 || count > INT32_MAX) throw std::runtime_error("not a file of slices");
  maps.resize(count);
  if (file.read(reinterpret_cast<char*>(maps.data()), count * sizeof(float))) return true;
  throw std::runtime_error("the file of slices ends early");
}

// Runs `host MODEL SLICES`. load(MODEL) returns a function from a slice's maps to its scores: the
// event's, then each prong's. A line holds the call's milliseconds, then those scores.
template <class Load>
int run_host(int argc, char** argv, Load load) try {
  if (argc != 3) throw std::runtime_error(std::string("usage: ") + argv[0] + " MODEL SLICES");
  std::ifstream file(argv[2], std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot open ") + argv[2]);
  auto score = load(argv[1]);
  for (std::vector<float> maps; read_slice(file, maps);) {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<float> scores = score(maps);
    const auto end = std::chrono::steady_clock::now();
    std::cout << std::chrono::duration<double, std::milli>(end - start).count();
    for (const float value : scores) std::cout << ' ' << value;
    std::cout << std::endl;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "Error: " << error.what() << '\n';
  return 1;
}
