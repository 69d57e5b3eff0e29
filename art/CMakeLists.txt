# The art producer, its products' dictionary, and an example that runs it. See docs/art.md.

set(CMAKE_CXX_VISIBILITY_PRESET default)  # art finds plugins and products by their symbols
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# What an experiment's tool links to, and any module that reads the scores.
add_library(tcvn_art INTERFACE)
add_library(tcvn::art ALIAS tcvn_art)
set_target_properties(tcvn_art PROPERTIES EXPORT_NAME art)
target_include_directories(tcvn_art INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(tcvn_art INTERFACE tcvn art::Framework_Core art::Framework_Principal)

# art knows a plugin by the end of its library's name, such as _TransformerCVN_module.so.
function(tcvn_art_plugin folder name)
  add_library(tcvn_art_${name} MODULE ${folder}/${name}.cpp)
  target_link_libraries(tcvn_art_${name} PRIVATE tcvn_art ${ARGN})
  install(TARGETS tcvn_art_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
endfunction()

# art's RootInput and RootOutput load every library named *_dict.so along CET_PLUGIN_PATH.
function(tcvn_art_dictionary folder name)
  set(files ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/lib${name})
  add_library(${name} SHARED ${stem}.cpp)
  target_link_libraries(${name} PRIVATE canvas::canvas ROOT::Core)
  target_include_directories(${name} PRIVATE .)
  add_custom_command(
    OUTPUT ${stem}.cpp ${stem}.rootmap ${stem}_rdict.pcm
    # ROOT asks its own compiler for the standard headers, which conda keeps beside it.
    COMMAND ${CMAKE_COMMAND} -E env "PATH=$ENV{PATH}:${ROOT_BINDIR}"
            ${ROOT_genreflex_CMD} ${files}/classes.h -s ${files}/classes_def.xml -o ${stem}.cpp
            --library=$<TARGET_FILE_NAME:${name}> --rootmap=${stem}.rootmap
            --rootmap-lib=$<TARGET_FILE_NAME:${name}> --noIncludePaths --quiet
            "-I$<JOIN:$<TARGET_PROPERTY:${name},INCLUDE_DIRECTORIES>,;-I>"
    DEPENDS ${files}/classes.h ${files}/classes_def.xml ${files}/products.h
    COMMAND_EXPAND_LISTS VERBATIM)
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(FILES ${stem}.rootmap ${stem}_rdict.pcm DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(FILES ${folder}/classes.h ${folder}/products.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder})
endfunction()

tcvn_art_plugin(tcvn_art TransformerCVN_module art_plugin_types::SharedProducer
  art_plugin_support::toolMaker messagefacility::MF_MessageLogger)
tcvn_art_plugin(example ExampleSliceMaker_tool art_plugin_types::tool)
tcvn_art_plugin(example ExampleSlices_source art_plugin_types::SourceT)
tcvn_art_plugin(example PrintScores_module art_plugin_types::SharedAnalyzer)

find_package(ROOT QUIET COMPONENTS Core)
if(ROOT_FOUND)
  tcvn_art_dictionary(tcvn_art tcvn_art_dict)
  tcvn_art_dictionary(example tcvn_art_example_dict)
else()
  message(WARNING "ROOT was not found, so art cannot write the scores to a file")
endif()

set(data_folder ${CMAKE_INSTALL_DATADIR}/tcvn)
install(FILES example/tcvn_example.fcl example/tcvn_example_slices.txt DESTINATION ${data_folder})
install(FILES ../tcvn_reco/data/demo.safetensors DESTINATION ${data_folder}
  RENAME tcvn_demo.safetensors)
install(FILES tcvn_art/products.h tcvn_art/slice_maker.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tcvn_art)
install(TARGETS tcvn_art EXPORT tcvnArt)
install(EXPORT tcvnArt NAMESPACE tcvn:: FILE tcvnArtTargets.cmake DESTINATION ${package_folder})
