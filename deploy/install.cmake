# What `cmake --install` puts where. Each component is one Debian package.
include(GNUInstallDirs)
set(DEPLOY ${CMAKE_CURRENT_LIST_DIR})

# With its man pages and completions, which takes running it.
function(install_program name)
  install(TARGETS ${name} COMPONENT ${name})
  if(CMAKE_CROSSCOMPILING OR SACCADE_SANITIZE OR SACCADE_TSAN)
    return()
  endif()
  set(share ${GENERATED}/share/${name})
  file(GLOB makers CONFIGURE_DEPENDS ${DEPLOY}/manuals/*.py)
  add_custom_command(
    OUTPUT ${share}/man/man1/${name}.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
    COMMAND ${PYTHON} -B ${DEPLOY}/manuals/make.py $<TARGET_FILE:${name}> ${share}
    DEPENDS ${name} ${makers}
    VERBATIM)
  add_custom_target(${name}-manuals ALL DEPENDS ${share}/man/man1/${name}.1)
  install(DIRECTORY ${share}/ TYPE DATA COMPONENT ${name})
endfunction()

# The unit names its program by the prefix, which is known only at installation.
function(install_service name settings)
  install(CODE "
    set(BIN \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\")
    set(LIBEXEC \"\${CMAKE_INSTALL_PREFIX}/libexec/saccade\")
    configure_file(\"${DEPLOY}/systemd/${name}.service.in\" \"${GENERATED}/${name}.service\" @ONLY)"
    COMPONENT ${name})
  install(FILES ${GENERATED}/${name}.service DESTINATION lib/systemd/system COMPONENT ${name})
  install(FILES ${DEPLOY}/systemd/${name}.sysusers RENAME ${name}.conf DESTINATION lib/sysusers.d
    COMPONENT ${name})
  install(FILES ${DEPLOY}/systemd/${settings} DESTINATION ${CMAKE_INSTALL_DATADIR}/saccade
    COMPONENT ${name})
endfunction()

function(install_agent)
  install_program(saccade-agent)
  install_service(saccade-agent agent.yml)
  install(PROGRAMS ${DEPLOY}/systemd/shed-sys-admin DESTINATION libexec/saccade
    COMPONENT saccade-agent)
  install(FILES kernel/Kbuild kernel/Makefile kernel/dkms.conf kernel/saccade.c
    DESTINATION src/saccade-${PROJECT_VERSION} COMPONENT saccade-dkms)
endfunction()

function(install_collector)
  install_program(saccade-collector)
  install_service(saccade-collector collector.env)
  install(FILES ${DEPLOY}/prometheus/alerts.yml ${DEPLOY}/grafana/saccade.json
    DESTINATION ${CMAKE_INSTALL_DATADIR}/saccade COMPONENT saccade-collector)
endfunction()

function(install_cli)
  install_program(saccade)
  install(FILES README.md TYPE DOC COMPONENT saccade)
  install(DIRECTORY docs TYPE DOC COMPONENT saccade)
endfunction()
