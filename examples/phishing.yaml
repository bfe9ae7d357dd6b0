# What phishing.py does, as a Falcon Fusion workflow. `weir lint` finds nothing in it.
name: One case for each phishing campaign
trigger:
    name: Phishing detection
    type: Signal
    next: [ClaimCampaign]
actions:
    ClaimCampaign:
        default_name: Deduplicate
        next: [IsOriginal]
        properties:
            key: |-
                ${cs.hash.sha1(data['Detection.sender'] + ' ' +
                data['Detection.url'])}
            period: 3600
            scope: definition
    OpenCase:
        default_name: Create a new Case
        next: [ShareCase]
        properties:
            name: ${data['Detection.subject']}
    ShareCase:
        default_name: Set Deduplicate Entry Metadata
        properties:
            key: ${data['ClaimCampaign.key']}
            metadata: ${data['OpenCase.id']}
    AwaitCase:
        default_name: Wait for Deduplicate Entry Metadata
        next: [Pace]
        properties:
            key: ${data['ClaimCampaign.key']}
    Pace:
        default_name: Rate Limit
        next: [IsAdmitted]
        properties:
            key: case-api
            scope: cid
            limit: 10
            every: 1s
            max_wait: 1m
    Comment:
        default_name: Add Comment to Case
        properties:
            case_id: ${data['AwaitCase.metadata']}
            comment: Also sent to ${data['Detection.recipient']}
conditions:
    IsOriginal:
        expression: ClaimCampaign.duplicate:false
        next: [OpenCase]
        else: [AwaitCase]
    IsAdmitted:
        cel_expression: "!data['Pace.exceeded_wait_timeout']"
        next: [Comment]
