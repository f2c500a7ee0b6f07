davit_library(davit_base PkgConfig::JANSSON PkgConfig::YAML OpenSSL::Crypto)
