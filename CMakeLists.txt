cmake_minimum_required(VERSION 3.20)
project(saccade VERSION 0.1.0 LANGUAGES C)

option(SACCADE_AGENT_ONLY "Build only saccade-agent, without the collector's libraries" OFF)
option(SACCADE_WORKLOADS "Build the helpers of the example, the tests and the benchmarks" ON)
option(SACCADE_TESTS "Build the unit tests" OFF)
option(SACCADE_FUZZ "Build only the fuzzers; needs clang and SACCADE_SANITIZE" OFF)
option(SACCADE_SANITIZE "Build with ASan and UBSan" OFF)
option(SACCADE_TSAN "Build with ThreadSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(GENERATED ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${GENERATED}/bpf ${GENERATED}/proto)

add_compile_definitions(_GNU_SOURCE SACCADE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes
  -Wno-unused-parameter -Wno-missing-field-initializers -Wno-format-nonliteral
  -fno-omit-frame-pointer -fstack-protector-strong)
add_link_options(LINKER:--as-needed LINKER:-z,relro)
if(SACCADE_TSAN)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
include_directories(${CMAKE_SOURCE_DIR})
include_directories(SYSTEM ${GENERATED})

function(insist found what package)
  if(NOT ${found})
    message(FATAL_ERROR "${what} is missing; install ${package}, or run scripts/build")
  endif()
endfunction()

# Finds a library as PkgConfig::<name>, or says which package has it.
function(need name module package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  insist(${name}_FOUND ${module} ${package})
endfunction()

# The same for a program, or for a library that pkg-config does not know.
function(need_program name program package)
  find_program(${name} ${program} ${ARGN})
  insist(${name} ${program} ${package})
endfunction()
function(need_library name library package)
  find_library(${name} ${library})
  insist(${name} lib${library} ${package})
endfunction()

find_package(PkgConfig QUIET)
insist(PKG_CONFIG_FOUND pkg-config pkg-config)
find_package(Threads REQUIRED)

# One library for each folder. What it links is what it may include.
function(part name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "USES;EXTRA")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$|/node_modules/")
  add_library(${name} STATIC ${sources} ${ARG_EXTRA})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  sanitize(${name})
endfunction()

function(sanitize target)
  if(SACCADE_SANITIZE)
    set(flags -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${target} PUBLIC ${flags})
    target_link_options(${target} PUBLIC ${flags})
    target_compile_options(${target} PRIVATE $<$<BOOL:${SACCADE_FUZZ}>:-fsanitize=fuzzer-no-link>)
  endif()
endfunction()

need(glib glib-2.0>=2.68 libglib2.0-dev)
need(xxhash libxxhash libxxhash-dev)
need(libbpf libbpf libbpf-dev)
need(libelf libelf libelf-dev)
need(libdw libdw libdw-dev)
need(lzma liblzma liblzma-dev)
need(protobuf libprotobuf-c libprotobuf-c-dev)
need(zstd libzstd libzstd-dev)
need(curl libcurl libcurl4-openssl-dev)
need(uv libuv libuv1-dev)
need(yaml yaml-0.1 libyaml-dev)
need(jansson jansson>=2.13 libjansson-dev)
need(microhttpd libmicrohttpd>=0.9.71 libmicrohttpd-dev)
need(systemd libsystemd libsystemd-dev)
need_library(PFM pfm libpfm4-dev)
need_library(IBERTY iberty libiberty-dev)
need_program(CLANG clang clang)
need_program(PROTOC protoc protobuf-compiler)
need_program(PROTOC_C protoc-gen-c protobuf-c-compiler)
need_program(PYTHON python3 python3)
# Ubuntu's own bpftool is a script that wants the running kernel's version, but any will do.
file(GLOB UBUNTU_TOOLS /usr/lib/linux-tools/*)
need_program(BPFTOOL bpftool "bpftool (on Ubuntu, linux-tools-generic)" HINTS ${UBUNTU_TOOLS}
  PATHS /usr/sbin)

foreach(name batch store pprof push)
  add_custom_command(
    OUTPUT ${GENERATED}/proto/${name}.pb-c.c ${GENERATED}/proto/${name}.pb-c.h
    COMMAND ${PROTOC} --c_out=${GENERATED} -I ${CMAKE_SOURCE_DIR} proto/${name}.proto
    DEPENDS proto/${name}.proto
    VERBATIM)
endforeach()

# The programs name no registers, so one object serves every little-endian architecture.
file(GLOB BPF_SOURCES CONFIGURE_DEPENDS bpf/*)
set(BPF_FLAGS -target bpf -O2 -g -Wall -I${CMAKE_SOURCE_DIR}
  -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
if(CMAKE_C_FLAGS MATCHES "-Werror")
  list(APPEND BPF_FLAGS -Werror)
endif()
function(skeleton name source)
  add_custom_command(
    OUTPUT ${GENERATED}/bpf/${name}.skel.h
    COMMAND ${CLANG} ${BPF_FLAGS} ${ARGN} -c ${CMAKE_SOURCE_DIR}/bpf/${source}.bpf.c -o ${name}.full.o
    # Linking drops the DWARF, and keeps the BTF.
    COMMAND ${BPFTOOL} gen object ${name}.bpf.o ${name}.full.o
    COMMAND sh -c "\"$0\" gen skeleton $1.bpf.o > $1.draft && mv $1.draft $1.skel.h"
      ${BPFTOOL} ${name}
    WORKING_DIRECTORY ${GENERATED}/bpf
    DEPENDS ${BPF_SOURCES}
    VERBATIM)
endfunction()
skeleton(sampler sampler)
skeleton(with_module sampler -DWITH_MODULE)
skeleton(counting counting)

part(base USES PkgConfig::glib PkgConfig::jansson PkgConfig::xxhash PkgConfig::systemd
  Threads::Threads m)
part(metrics USES base)
part(settings USES base metrics PkgConfig::yaml)
part(symbols USES base PkgConfig::libelf PkgConfig::libdw PkgConfig::lzma ${IBERTY})

part(batch USES base PkgConfig::protobuf PkgConfig::zstd EXTRA ${GENERATED}/proto/batch.pb-c.c)
part(exporter USES batch PkgConfig::curl PkgConfig::uv)
part(agent USES batch exporter settings symbols PkgConfig::libbpf PkgConfig::uv
  PkgConfig::microhttpd ${PFM}
  EXTRA ${GENERATED}/bpf/sampler.skel.h ${GENERATED}/bpf/with_module.skel.h
  ${GENERATED}/bpf/counting.skel.h)
add_executable(saccade-agent agent/main.c)
target_link_libraries(saccade-agent agent)

include(deploy/install.cmake)
install_agent()

if(SACCADE_AGENT_ONLY)
  return()
endif()

need(sqlite sqlite3 libsqlite3-dev)
need(zlib zlib zlib1g-dev)
need(gnutls gnutls>=3.6 libgnutls28-dev)
need_program(NODE node nodejs)
need_program(NPM npm npm)

file(GLOB_RECURSE WEB_SOURCES CONFIGURE_DEPENDS collector/web/src/*)
add_custom_command(
  OUTPUT ${GENERATED}/page.c
  COMMAND ${CMAKE_SOURCE_DIR}/collector/web/run.sh bundle.ts ${GENERATED}/page.c
  DEPENDS ${WEB_SOURCES} collector/web/bundle.ts collector/web/package-lock.json
  VERBATIM)

part(collector USES batch metrics settings symbols PkgConfig::sqlite PkgConfig::microhttpd
  PkgConfig::gnutls PkgConfig::curl PkgConfig::zlib Threads::Threads
  EXTRA ${GENERATED}/proto/pprof.pb-c.c ${GENERATED}/proto/push.pb-c.c
  ${GENERATED}/proto/store.pb-c.c ${GENERATED}/page.c)
add_executable(saccade-collector collector/main.c)
target_link_libraries(saccade-collector collector)

if(SACCADE_FUZZ)
  set_target_properties(exporter agent saccade-agent saccade-collector
    PROPERTIES EXCLUDE_FROM_ALL ON)
  function(fuzzer name library)
    add_executable(fuzz_${name} tests/fuzz/fuzz_${name}.c ${ARGN})
    target_link_libraries(fuzz_${name} ${library})
    target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endfunction()
  file(GLOB UNWINDER agent/unwind/*.c)
  fuzzer(image symbols ${UNWINDER})
  fuzzer(perf_map symbols ${UNWINDER})
  fuzzer(batch collector)
  fuzzer(query collector)
  return()
endif()

part(cli USES agent collector PkgConfig::curl)
add_executable(saccade cli/main.c)
target_link_libraries(saccade cli)
# doctor --verify finds its loops by name, also once the program is stripped.
target_link_options(saccade PRIVATE LINKER:--export-dynamic-symbol=verify_loop_*)
install_collector()
install_cli()

if(NOT SACCADE_WORKLOADS)
  return()
endif()

# Programs to profile, for the example, the tests and the benchmarks. They are never sanitized.
file(GLOB WORKLOADS CONFIGURE_DEPENDS tests/workloads/*.c bench/helpers/*.c)
foreach(source ${WORKLOADS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -fno-optimize-sibling-calls -Wno-missing-prototypes)
  target_link_libraries(${name} Threads::Threads)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/workloads)
endforeach()

foreach(name functions_of steps_of)
  add_executable(${name} tests/e2e/${name}.c)
  target_link_libraries(${name} symbols)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tools)
endforeach()

# The load of bench/ingest.
file(GLOB FLEET_LOAD CONFIGURE_DEPENDS bench/fleet/*.c)
add_executable(fleet_load ${FLEET_LOAD})
target_link_libraries(fleet_load batch PkgConfig::curl PkgConfig::jansson)
set_target_properties(fleet_load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tools)

if(SACCADE_TESTS)
  need(cmocka cmocka libcmocka-dev)
  enable_testing()
  file(GLOB UNIT_TESTS CONFIGURE_DEPENDS tests/unit/test_*.c)
  add_library(fixtures STATIC tests/unit/fixtures.c)
  target_link_libraries(fixtures PUBLIC cli exporter PkgConfig::cmocka)
  foreach(source ${UNIT_TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} fixtures)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()
