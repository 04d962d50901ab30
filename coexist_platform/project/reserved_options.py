"""The Hudi options that a table file may not set, each with the reason."""

import re

_RESERVED = {
    "is set by the table file's own keys (`key`, `type`, `index`, `partition_by`, `hudi_cdc`)": (
        r"table\..*|base\.path|database\..*|index\.(type|class|bucket\.engine)|bucket\.index\..*"
        r"|.*\.(keygenerator|recordkey|partitionpath|keygen)\b.*|keygen\..*|.*partition\.path"
        r"|datasource\.write\.(table\..*|hive_style.*|drop\.partition.*)|partition\..*"
        r"|metadata\.(enable|auto\..*|streaming\..*|(global\.)?record\.(level\.)?index\.enable)"
        r"|metadata\.index\.(secondary|expression|async|drop).*|index\.name|.*storage\.type"
    ),
    "decides which row wins, so a change could be lost or applied twice": (
        r".*(precombine|ordering|payload|merger|merge\.(mode|strategy|handle\.class|allow)).*"
        r"|.*record\.merge\..*|combine\..*|.*\.(operation|prepped)\b.*|.*(drop\.dup|dup\.policy).*"
        r"|.*ignore\.failed.*|errortable\..*|.*partial\.update.*|spark\.sql\..*|sql\..*"
    ),
    "could part the offsets from the commit that holds their rows": (
        r".*(commitmeta|rolling\.metadata).*|allow\.empty\.commit|auto\.commit"
    ),
    "would run or change maintenance outside `retention`, `compaction` and `cleaning`": (
        r"(clean|cleaner|compact|log\.compaction|clustering|archive|keep|savepoint)\..*"
        r"|compaction\.(strategy|target\.io|logfile|plan|daybased).*|datasource\.(compaction|clust).*"
        r"|prewrite\..*|write\.empty\.clean.*|.*table\.services?\..*"
    ),
    "changes how writers keep out of each other's way; see `concurrency`": (
        r"write\.(concurrency|lock|markers)\..*|(time\.generator|client\.heartbeat|rollback)\..*"
        r"|auto\.adjust\.lock.*|embed\.timeline.*"
    ),
    "would make the table unreadable to some engine, or alter values": (
        r"schema\..*|avro\.schema.*|populate\.meta.*|.*meta\.fields?\b.*|.*\.(file|block)\.format"
        r"|write\.(table\.version|auto\.upgrade|schema|set\.null).*|timeline\.(layout|path|history).*"
        r"|.*(reconcile\.schema|write\.schema|timestamptype|writelegacyformat|logical).*"
    ),
    "would copy row values to where erasure cannot reach": (
        r".*callback.*|.*spillable\.(map\.path|dir)|.*rocksdb\.base\.path|write\.track\.event.*|precommit\..*"
    ),
}


def why_reserved(option: str) -> str | None:
    """Why a table file may not set this option, or None if it may."""
    if not re.fullmatch(r"hoodie\.[\w.-]+", option, re.ASCII):
        return "is not one of Hudi's, whose names start with `hoodie.`"
    name = option.lower().removeprefix("hoodie.")
    return next((why for why, pattern in _RESERVED.items() if re.fullmatch(pattern, name)), None)
