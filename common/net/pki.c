#include "common/net/pki.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

struct pki_trust {
    X509_STORE *store;
    uint64_t id;
};

void pki_pair_clear(struct pki_pair *pair)
{
    if (pair->key_pem) {
        OPENSSL_cleanse(pair->key_pem, strlen(pair->key_pem));
    }
    free(pair->cert_pem);
    free(pair->key_pem);
    *pair = (struct pki_pair){0};
}

STACK_OF(X509) * pki_read_certs(const char *pem)
{
    BIO *text = BIO_new_mem_buf(text_or(pem, ""), -1);
    STACK_OF(X509) *certs = NULL;
    for (X509 *cert; (cert = PEM_read_bio_X509(text, NULL, NULL, ""));) {
        certs = certs ? certs : sk_X509_new_null();
        sk_X509_push(certs, cert);
    }
    BIO_free(text);
    ERR_clear_error();
    return certs;
}

void pki_free_certs(STACK_OF(X509) * certs)
{
    sk_X509_pop_free(certs, X509_free);
}

EVP_PKEY *pki_read_key(const char *pem)
{
    BIO *text = BIO_new_mem_buf(text_or(pem, ""), -1);
    /* The empty password keeps OpenSSL from asking on the terminal. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
    BIO_free(text);
    ERR_clear_error();
    return key;
}

bool pki_check_pair(const struct pki_pair *pair, struct error *err)
{
    STACK_OF(X509) *certs = pki_read_certs(pair->cert_pem);
    EVP_PKEY *key = pki_read_key(pair->key_pem);
    const char *problem = NULL;
    if (!certs) {
        problem = "the certificate is not in PEM form";
    } else if (!key) {
        problem = "the key is not an unencrypted private key in PEM form";
    } else if (X509_check_private_key(sk_X509_value(certs, 0), key) != 1) {
        problem = "the key does not belong to the certificate";
    }
    pki_free_certs(certs);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return !problem || error_set(err, ERROR_INVALID, "%s", problem);
}

static int64_t wall_ms_of(const ASN1_TIME *time)
{
    struct tm parts = {0};
    return ASN1_TIME_to_tm(time, &parts) ? (int64_t)timegm(&parts) * 1000 : 0;
}

bool pki_validity(const char *cert_pem, int64_t *not_before_ms, int64_t *not_after_ms)
{
    STACK_OF(X509) *certs = pki_read_certs(cert_pem);
    if (!certs) {
        return false;
    }
    *not_before_ms = wall_ms_of(X509_get0_notBefore(sk_X509_value(certs, 0)));
    *not_after_ms = wall_ms_of(X509_get0_notAfter(sk_X509_value(certs, 0)));
    pki_free_certs(certs);
    return true;
}

static bool add_extension(X509 *cert, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, cert, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(cert, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_hosts(X509 *cert, const json_t *hosts)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    JX_EACH (hosts, item) {
        const char *host = text_or(json_string_value(item), "");
        GENERAL_NAME *name = GENERAL_NAME_new();
        ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
        ASN1_STRING *value = address ? address : ASN1_IA5STRING_new();
        if (!address) {
            ASN1_STRING_set(value, host, -1);
        }
        GENERAL_NAME_set0_value(name, address ? GEN_IPADD : GEN_DNS, value);
        sk_GENERAL_NAME_push(names, name);
    }
    bool added = !json_array_size(hosts) || X509_add1_ext_i2d(cert, NID_subject_alt_name, names, 0, 0) == 1;
    GENERAL_NAMES_free(names);
    return added;
}

static bool add_extensions(X509 *cert, X509 *issuer, const struct pki_request *request)
{
    bool authority = request->role == PKI_AUTHORITY;
    return add_extension(cert, issuer, NID_basic_constraints,
                         authority ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE") &&
           add_extension(cert, issuer, NID_key_usage,
                         authority ? "critical,keyCertSign" : "critical,digitalSignature") &&
           add_extension(cert, issuer, NID_subject_key_identifier, "hash") &&
           (cert == issuer || add_extension(cert, issuer, NID_authority_key_identifier, "keyid")) &&
           (authority || add_extension(cert, issuer, NID_ext_key_usage,
                                       request->role == PKI_SERVER ? "serverAuth" : "clientAuth")) &&
           add_hosts(cert, request->hosts);
}

static bool fill_certificate(X509 *cert, EVP_PKEY *key, X509 *issuer, const struct pki_request *request)
{
    uint64_t serial = 0;
    /* Naming the string type lifts OpenSSL's limit of 64 characters, which a cluster's name may pass. */
    return RAND_bytes((unsigned char *)&serial, sizeof(serial)) == 1 &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert), serial | 1U) &&
           X509_set_version(cert, X509_VERSION_3) && X509_set_pubkey(cert, key) &&
           ASN1_TIME_set(X509_getm_notBefore(cert), request->not_before_ms / 1000) &&
           ASN1_TIME_set(X509_getm_notAfter(cert), request->not_after_ms / 1000) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(cert), NID_commonName, V_ASN1_UTF8STRING,
                                      (const unsigned char *)request->common_name, -1, -1, 0) &&
           X509_set_issuer_name(cert, X509_get_subject_name(issuer)) && add_extensions(cert, issuer, request);
}

static char *pem_of(X509 *cert, EVP_PKEY *key)
{
    BIO *text = BIO_new(BIO_s_mem());
    if (!(cert ? PEM_write_bio_X509(text, cert)
               : PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL))) {
        out_of_memory();
    }
    char *data = NULL;
    long length = BIO_get_mem_data(text, &data);
    char *pem = xstrndup(data, (size_t)length);
    BIO_free(text);
    return pem;
}

bool pki_issue(const struct pki_pair *issuer, const struct pki_request *request, struct pki_pair *issued,
               struct error *err)
{
    STACK_OF(X509) *issuer_certs = issuer ? pki_read_certs(issuer->cert_pem) : NULL;
    EVP_PKEY *issuer_key = issuer ? pki_read_key(issuer->key_pem) : NULL;
    X509 *cert = X509_new();
    EVP_PKEY *key = EVP_EC_gen("P-256");
    bool made = cert && key && (!issuer || (issuer_certs && issuer_key)) &&
                fill_certificate(cert, key, issuer ? sk_X509_value(issuer_certs, 0) : cert, request) &&
                X509_sign(cert, issuer ? issuer_key : key, EVP_sha256()) > 0;
    if (made) {
        *issued = (struct pki_pair){pem_of(cert, NULL), pem_of(NULL, key)};
    } else {
        error_set(err, ERROR_INVALID, "cannot issue a certificate for %s: %s", request->common_name,
                  text_or(ERR_reason_error_string(ERR_peek_last_error()), "its issuer is unreadable"));
    }
    X509_free(cert);
    EVP_PKEY_free(key);
    EVP_PKEY_free(issuer_key);
    pki_free_certs(issuer_certs);
    ERR_clear_error();
    return made;
}

struct pki_trust *pki_trust_new(const char *bundle_pem)
{
    static uint64_t last_id;
    STACK_OF(X509) *certs = pki_read_certs(bundle_pem);
    if (!certs) {
        return NULL;
    }
    struct pki_trust *trust = NEW(struct pki_trust);
    *trust = (struct pki_trust){X509_STORE_new(), ++last_id};
    /* As in Go, which wrote the bundles we are given: an issuer need not be a root. */
    X509_STORE_set_flags(trust->store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; i < sk_X509_num(certs); i++) {
        X509_STORE_add_cert(trust->store, sk_X509_value(certs, i));
    }
    pki_free_certs(certs);
    return trust;
}

void pki_trust_free(struct pki_trust *trust)
{
    if (trust) {
        X509_STORE_free(trust->store);
        free(trust);
    }
}

uint64_t pki_trust_id(const struct pki_trust *trust)
{
    return trust->id;
}

static char *common_name_of(X509 *cert)
{
    const X509_NAME *subject = X509_get_subject_name(cert);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0) {
        return xstrdup("");
    }
    unsigned char *text = NULL;
    int length = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    bool whole = length >= 0 && !memchr(text, 0, (size_t)length);
    char *name = whole ? xstrndup((const char *)text, (size_t)length) : NULL;
    OPENSSL_free(text);
    return name;
}

char *pki_verify_client(const struct pki_trust *trust, X509 *cert, STACK_OF(X509) * intermediates)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    bool verified = trust && cert && X509_STORE_CTX_init(context, trust->store, cert, intermediates) &&
                    X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_CLIENT) &&
                    X509_verify_cert(context) == 1;
    X509_STORE_CTX_free(context);
    ERR_clear_error();
    return verified ? common_name_of(cert) : NULL;
}
