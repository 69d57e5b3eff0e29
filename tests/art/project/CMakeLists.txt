# The tests' own plugins, built against the installed package as an experiment's are.
cmake_minimum_required(VERSION 3.21)
project(tcvn_art_tests LANGUAGES CXX)

find_package(tcvn REQUIRED COMPONENTS art)
find_package(ROOT REQUIRED COMPONENTS Core RIO Tree)

function(plugin name source)
  add_library(tests_${name}_module MODULE ${source})
  target_link_libraries(tests_${name}_module PRIVATE tcvn::art ${ARGN})
  install(TARGETS tests_${name}_module DESTINATION lib)
endfunction()

foreach(kind Producer Filter Analyzer)
  plugin(Probe${kind} probes.cpp art_plugin_types::ED${kind})
  target_compile_definitions(tests_Probe${kind}_module PRIVATE PROBE=Probe${kind})
endforeach()
plugin(WriteTree write_tree.cpp art_plugin_types::EDAnalyzer ROOT::RIO ROOT::Tree)
